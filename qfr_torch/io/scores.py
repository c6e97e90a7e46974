"""The one way in for a black box's scores."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import PathLike, distinct_stems, existing
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.io.alignment import align
from qfr_torch.io.roles import Choices
from qfr_torch.io.score_files import read_histogram, read_score_file, read_score_list


def read_scores(
    paths: PathLike | Sequence[PathLike] = (),
    *,
    genuine: PathLike | None = None,
    impostor: PathLike | None = None,
    histogram: bool = False,
    missing: float | None = None,
    distance: bool = False,
    columns: Choices | None = None,
) -> Comparisons:
    """Reads scores in any form of ``docs/formats.md``.

    Args:
        paths: A file, or one for each matcher. Their pairs are aligned by label.
        genuine: In place of ``paths``, a file of genuine scores.
        impostor: With ``genuine``, a file of impostor scores.
        histogram: Whether line n of ``impostor``, from 0, counts the score n.
        missing: The matchers' code for no score, which becomes NaN. So does an infinite score.
        distance: Whether lower means match, in which case the scores are negated.
        columns: Which column has a role, as in ``{"score": "cosine"}``, where a file leaves that open.
    """
    files = [existing(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if isinstance(missing, bool) or not isinstance(missing, int | float | None):
        raise InputError(f"data.missing is the number that stands for no score, such as -1, not {missing!r}")
    if files and genuine is None and impostor is None:
        if histogram:
            raise InputError("data.histogram describes the file in data.impostor; leave it out with data.scores")
        comparisons = align([read_score_file(file, columns) for file in files], files)
    elif not files and genuine is not None and impostor is not None:
        files = [existing(genuine)]
        comparisons = _two_lists(files[0], existing(impostor), histogram)
    else:
        raise InputError("name the scores either with data.scores, or with both data.genuine and data.impostor")

    scores = comparisons.scores.numpy()
    scores[np.isinf(scores) if missing is None else np.isinf(scores) | (scores == missing)] = np.nan
    if distance:
        np.negative(scores, out=scores)
    return replace(comparisons, matchers=distinct_stems(files), negated=distance, missing_was=missing)


def _two_lists(genuine: Path, impostor: Path, histogram: bool) -> Comparisons:
    matches = read_score_list(genuine)
    scores = np.concatenate([matches, (read_histogram if histogram else read_score_list)(impostor)])
    labels = torch.zeros(len(scores), dtype=torch.bool)
    labels[: len(matches)] = True
    return Comparisons(torch.from_numpy(scores), labels=labels)
