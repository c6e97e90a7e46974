"""Scores of one class, sorted and counted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np


def as_array(scores: Any) -> np.ndarray:
    """A tensor, array or list of scores as one flat array of float32 or float64."""
    if hasattr(scores, "detach"):
        scores = scores.detach().cpu()
        scores = scores if scores.element_size() > 2 else scores.float()
    array = np.asarray(scores).ravel()
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


class Distribution:
    """Ascending ``values``, each standing for one score or for ``counts`` of them. NaN is left out."""

    def __init__(self, scores: Any, counts: np.ndarray | None = None) -> None:
        values = as_array(scores)
        if counts is None:
            values = np.sort(values)
        else:
            order = np.argsort(values)
            values, counts = values[order], counts[order]
        self.values = values[: np.searchsorted(values, values.dtype.type(np.nan))]
        self._count(None if counts is None else counts[: len(self.values)])

    def _count(self, counts: np.ndarray | None) -> None:
        self.counts = counts
        self._cumulative = None if counts is None else np.concatenate([[0], counts.cumsum()])
        self.total = len(self.values) if self._cumulative is None else self._cumulative[-1].item()

    @staticmethod
    def of(scores: Any) -> Distribution:
        """``scores`` as a distribution, unless they are one."""
        return scores if isinstance(scores, Distribution) else Distribution(scores)

    @staticmethod
    def join(parts: Sequence[Distribution]) -> Distribution:
        """All the scores of ``parts``."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        if all(part.counts is None for part in parts):
            return Distribution(values)
        counts = [np.ones(len(part.values), int) if part.counts is None else part.counts for part in parts]
        return Distribution(values, np.concatenate(counts))

    def mapped(self, scale: float, shift: float) -> Distribution:
        """The scores under a rising affine map."""
        mapped = copy(self)
        mapped.values = self.values * scale + shift
        return mapped

    def recounted(self, counts: np.ndarray) -> Distribution:
        """The same ``values``, standing for other ``counts`` of scores."""
        recounted = copy(self)
        recounted._count(counts)
        return recounted

    def envelope(self, other: Distribution) -> Distribution:
        """At each rank, the higher of two distributions' scores. Its thresholds hold their rates in both."""
        if self.counts is None and other.counts is None:
            return Distribution(np.maximum(self.values, other.values))
        steps = [np.arange(each.total + 1) if each._cumulative is None else each._cumulative for each in (self, other)]
        ranks = np.union1d(*steps)
        return Distribution(np.maximum(self.ranked(ranks[:-1]), other.ranked(ranks[:-1])), np.diff(ranks))

    def below(self, thresholds: Any) -> Any:
        """How many scores lie strictly below each threshold."""
        # A wider key would make NumPy convert all the values, so round the key up to their type instead.
        keys = np.asarray(thresholds).astype(self.values.dtype)
        keys = np.where(keys < np.asarray(thresholds), np.nextafter(keys, keys.dtype.type(np.inf)), keys)
        positions = np.searchsorted(self.values, keys)
        return positions if self._cumulative is None else self._cumulative[positions]

    def ranked(self, ranks: Any) -> Any:
        """The score that has ``ranks`` others before it. A fraction is rounded down."""
        if self._cumulative is None:
            return self.values[np.asarray(ranks, dtype=np.int64)]
        return self.values[np.searchsorted(self._cumulative, ranks, "right") - 1]

    def condensed(self, detail: int = 2000) -> tuple[np.ndarray, np.ndarray]:
        """Float64 values and weights that stand for the whole, with every score kept in both tails."""
        edges = tail_ranks(self.total // 2, detail)
        edges = np.unique(np.concatenate([edges, self.total - edges]))
        return self.ranked((edges[:-1] + edges[1:]) // 2).astype(np.float64), np.diff(edges).astype(np.float64)


class Classes(NamedTuple):
    """The scores of some trials, by class."""

    genuine: Distribution
    impostor: Distribution

    @staticmethod
    def join(parts: Iterable[Classes]) -> Classes:
        """All the scores of ``parts``."""
        return Classes(*map(Distribution.join, zip(*parts, strict=True)))

    def mapped(self, scale: float, shift: float) -> Classes:
        """The scores under a rising affine map."""
        return Classes(self.genuine.mapped(scale, shift), self.impostor.mapped(scale, shift))


def tail_ranks(count: int, detail: int) -> np.ndarray:
    """Ranks from 0 to ``count``: every one up to ``detail``, and then in steps of one part in ``detail``."""
    if count <= detail:
        return np.arange(count + 1)
    sparse = np.geomspace(detail, count, 2 + int(detail * np.log(count / detail))).round().astype(np.int64)
    return np.unique(np.concatenate([np.arange(detail), sparse]))
