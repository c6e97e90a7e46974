"""Several matchers' scores, brought onto one set of pairs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples, composed


def align(matchers: Sequence[Comparisons], files: Sequence[Path]) -> Comparisons:
    """All the pairs that any of ``matchers`` scores, with NaN where one does not.

    A label or a pair that comes several times meets its like in the order of the files' rows.
    """
    if len(matchers) == 1:
        return matchers[0]
    if any(matcher.probes is None for matcher in matchers):
        return _row_by_row(matchers, files)
    probes, probe_rows = _all_images([cast(Samples, matcher.probes) for matcher in matchers], files)
    gallery, gallery_rows = _all_images([cast(Samples, matcher.gallery) for matcher in matchers], files)
    if all(matcher.pairs is None for matcher in matchers):
        scores = torch.full((len(matchers), len(probes), len(gallery)), torch.nan, dtype=torch.float64)
        for own, matcher, rows, columns in zip(scores, matchers, probe_rows, gallery_rows, strict=True):
            own[rows[:, None], columns] = matcher.scores[0]
        return Comparisons(scores, probes, gallery)

    keys = []
    for matcher, rows, columns in zip(matchers, probe_rows, gallery_rows, strict=True):
        rows, columns = (
            (rows[:, None], columns) if matcher.pairs is None else (rows[matcher.pairs[0]], columns[matcher.pairs[1]])
        )
        keys.append((rows * len(gallery) + columns).flatten().numpy())
    distinct, places = _union(keys, files, "pair")
    scores = torch.full((len(matchers), len(distinct)), torch.nan, dtype=torch.float64)
    for own, matcher, place in zip(scores, matchers, places, strict=True):
        own[place] = matcher.scores.flatten()
    pairs = torch.from_numpy(np.stack(np.divmod(distinct, len(gallery))))
    return Comparisons(scores, probes, gallery, pairs, _all_labels(matchers, places, len(distinct), files))


def _row_by_row(matchers: Sequence[Comparisons], files: Sequence[Path]) -> Comparisons:
    """Files that name no images can be paired only by their order, of which equal labels are the only check."""
    first = matchers[0]
    for matcher, file in zip(matchers[1:], files[1:], strict=True):
        if first.labels is None or matcher.labels is None or not torch.equal(first.labels, matcher.labels):
            raise InputError(
                f"{file} and {files[0]} list different trials, and not by name; "
                "to be fused, both must name their pairs or have the same labels in the same order"
            )
    return replace(first, scores=torch.cat([matcher.scores for matcher in matchers]), matchers=())


def _all_images(sides: list[Samples], files: Sequence[Path]) -> tuple[Samples, list[Tensor]]:
    names, places = _union([composed(side.names) for side in sides], files, "label")
    if any(side.subjects is None for side in sides):
        return Samples(names=names), places
    subjects = np.empty(len(names), dtype=object)
    for side, place in zip(sides, places, strict=True):
        subjects[place.numpy()] = side.subjects
    return Samples(names=names, subjects=subjects), places


def _all_labels(
    matchers: Sequence[Comparisons], places: list[Tensor], count: int, files: Sequence[Path]
) -> Tensor | None:
    """Each pair's label, if some file gives it."""
    labels, known = torch.zeros(2, count, dtype=torch.bool)
    for matcher, place, file in zip(matchers, places, files, strict=True):
        if matcher.labels is not None:
            if (known[place] & (labels[place] != matcher.labels)).any():
                raise InputError(f"{file} labels a pair otherwise than the files before it; make them agree")
            labels[place], known[place] = matcher.labels, True
    return labels if known.all() else None


def _union(lists: list[np.ndarray], files: Sequence[Path], kind: str) -> tuple[np.ndarray, list[Tensor]]:
    """Every key of ``lists`` in order of appearance, as often as any list has it, and each list's places there."""
    frames = [pl.DataFrame({"key": keys}).with_columns(turn=pl.int_range(pl.len()).over("key")) for keys in lists]
    union = pl.concat(frames).unique(maintain_order=True).with_row_index("place")
    places = [frame.join(union, on=["key", "turn"], maintain_order="left")["place"].to_numpy() for frame in frames]
    for place, file in zip(places[1:], files[1:], strict=True):
        if place.min() >= len(lists[0]):
            raise InputError(f"{file} shares no {kind} with {files[0]}; to be fused, they must score the same pairs")
    return union["key"].to_numpy(), [torch.from_numpy(place.astype(np.int64)) for place in places]
