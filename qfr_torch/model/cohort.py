"""A cohort: unlabelled images from where a model runs, against which its thresholds are checked."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import permutation
from qfr_torch.metrics.thresholds import FEWEST_PEOPLE, Thresholds
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery, entries_at, entries_of
from qfr_torch.model.image_issues import rare_defects
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.tiling import score_matrix
from qfr_torch.numerics.precision import inference

Cohort = Samples | Gallery | tuple[Samples | Gallery, Samples | Gallery]

_MOST_IMAGES = 2400
"""So many give millions of pairs, and cluster in a fraction of a second."""


@inference
def cohort_thresholds(scorer: Scorer, cohort: Cohort) -> Thresholds:
    """The model's thresholds, raised by the scores of a random sample of ``cohort``. No label is read.

    Of a (probes, gallery) pair, the rate is that of the pairs across the two.
    """
    sides = list(cohort) if isinstance(cohort, tuple | list) else [cohort]
    if not 1 <= len(sides) <= 2 or not all(isinstance(side, Samples | Gallery) for side in sides):
        raise InputError("a cohort is Samples, a Gallery, or a (probes, gallery) pair of them")
    if scorer.front_end.black_boxes:
        raise InputError("this model was trained on a black box's scores; give them to qfr score with scores=")
    sides, trained = sides[:1] if sides[0] is sides[-1] else sides, scorer.thresholds
    if min(len(entries_of(side)) for side in sides) < FEWEST_PEOPLE:
        return trained
    sides = [_draw(side, _MOST_IMAGES // len(sides)) for side in sides]
    drawn = [_both_ways(scorer, side) for side in sides]
    probes, entries = (Encoded.join(each) for each in zip(*drawn, strict=True))
    scores = score_matrix(scorer, probes, Gallery(entries, np.arange(len(entries)).astype(str), None)).cpu()
    # A pair that shares a rare defect never matches, so its score says nothing of the rate.
    rare = torch.from_numpy(np.concatenate([rare_defects(scorer.front_end, side) for side in sides]))
    scores.masked_fill_(rare[:, None] & rare > 0, torch.nan)
    rows, sizes = torch.arange(len(scores)), [len(entries_of(side)) for side in sides]
    return trained.raised_by_cohort(scores, (rows[:, None] < sizes[0]) & (rows >= len(rows) - sizes[-1]))


def matrix_thresholds(scorer: Scorer, rescored: Comparisons) -> Thresholds:
    """:func:`cohort_thresholds` for a black box, from a ``rescored`` matrix. A list of pairs shows nothing."""
    trained = scorer.thresholds
    if rescored.scores.ndim != 3 or rescored.probes is None or rescored.gallery is None:
        return trained
    names = rescored.probes.names, rescored.gallery.names
    distinct = np.union1d(*names)
    kept = distinct[_drawn_places(len(distinct), _MOST_IMAGES)]
    rows, columns = (np.flatnonzero(np.isin(side, kept)) for side in names)
    scores: Tensor = torch.full((len(kept), len(kept)), torch.nan, dtype=rescored.scores.dtype)
    places = np.searchsorted(kept, names[0][rows])[:, None], np.searchsorted(kept, names[1][columns])
    scores[places] = rescored.scores[0][rows[:, None], columns]
    return trained.raised_by_cohort(scores, ~scores.isnan())


def _drawn_places(count: int, most: int) -> np.ndarray:
    return permutation(count, 0)[:most].sort().values.numpy()


def _draw(side: Samples | Gallery, most: int) -> Samples | Gallery:
    """At most so many of its images, or of its templates."""
    count = len(entries_of(side))
    return side if count <= most else entries_at(side, _drawn_places(count, most))


def _both_ways(scorer: Scorer, side: Samples | Gallery) -> tuple[Encoded, Encoded]:
    """``side`` as probes, and as gallery entries."""
    entries = scorer.enrol(side, warn=False).encoded.to(scorer.like)
    return scorer.as_probes(entries) if isinstance(side, Gallery) else scorer.encode(side, "probe", warn=False), entries
