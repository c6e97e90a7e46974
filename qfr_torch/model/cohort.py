"""What a job shows of how alike its strangers are, against which the model's thresholds are checked.

A cohort is unlabelled images from where the model runs. A watch list needs none, since two kinds of its scores are
known to be impostors': those between two enrolled people, and those of a probe against everyone but its best person.
Its rates were chosen on moves between the research sets.
"""

from __future__ import annotations

from dataclasses import dataclass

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
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.precision import inference

Cohort = Samples | Gallery | tuple[Samples | Gallery, Samples | Gallery]

_MOST_IMAGES = 2400
"""So many give millions of pairs, and cluster in a fraction of a second."""
_MOST_REFERENCES = 256
"""More people would cost every probe time, and hardly sharpen the estimates."""
_GALLERY_RATES = 0.3, 0.05
"""The false match rates at which the gallery's own pairs are read. Twenty people have too few for a lower one."""
_TOP_SHARE = 0.1
"""The share of a probe's impostor scores, from the highest down, whose mean is compared with training's."""
_PROBES_AT_ONCE = 2**14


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


@dataclass(frozen=True)
class WatchList:
    """A gallery of so many ``people``.

    Attributes:
        references: One entry of each of some of them, since a person's second entry would be taken for a stranger. It
            is ``None`` if too few have a subject.
        impostor: (T,) the scores between those entries.
        usual_top: The mean of the highest ``_TOP_SHARE`` of training's impostor scores.
    """

    people: int
    references: Gallery | None = None
    impostor: Tensor | None = None
    usual_top: float = 0.0

    @staticmethod
    def of(scorer: Scorer, gallery: Samples | Gallery) -> WatchList:
        """That of ``gallery``. An enrolled one remembers it."""
        known = gallery.watch_lists if isinstance(gallery, Gallery) else {}
        if (key := (scorer.like.device, scorer.like.dtype)) not in known:
            known[key] = _read(scorer, gallery)
        return known[key]

    def raised(self, thresholds: Thresholds) -> Thresholds:
        """``thresholds``, or the stricter ones of the pairs of enrolled people."""
        return thresholds if self.impostor is None else thresholds.raised_by(self.impostor, _GALLERY_RATES)

    def excess(self, scorer: Scorer, probes: Encoded) -> np.ndarray:
        """How far (P,) each probe's high scores against strangers lie above training's; 0 if they do not."""
        excess = np.zeros(len(probes))
        if self.references is not None:
            count = round(_TOP_SHARE * len(self.references))
            for rows in spans(len(probes), _PROBES_AT_ONCE):
                highest = score_matrix(scorer, probes[rows], self.references).topk(count + 1).values
                excess[rows] = (highest[:, 1:].mean(1) - self.usual_top).nan_to_num(0).clamp_min(0).cpu().numpy()
        return excess


def _read(scorer: Scorer, gallery: Samples | Gallery) -> WatchList:
    entries = entries_of(gallery)
    if entries.subjects is None:
        return WatchList(len(entries))
    named = entries.subjects != ""
    people = len(np.unique(entries.subjects[named])) + int((~named).sum())
    # Entries with a rare defect are alike for that alone, and such pairs never match.
    sound = np.flatnonzero(named & (rare_defects(scorer.front_end, entries) == 0))
    firsts = sound[np.unique(entries.subjects[sound], return_index=True)[1]]
    if len(firsts) < FEWEST_PEOPLE:
        return WatchList(people)
    chosen = np.sort(firsts[:: -(-len(firsts) // _MOST_REFERENCES)])
    references = scorer.enrol(entries_at(gallery, chosen), warn=False)
    references = references[np.flatnonzero(~references.encoded.failed.cpu().numpy())]
    if len(references) < FEWEST_PEOPLE:
        return WatchList(people)
    scores = score_matrix(scorer, scorer.as_probes(references.encoded.to(scorer.like)), references).cpu()
    impostor = scores[~torch.eye(len(scores), dtype=torch.bool)]
    return WatchList(people, references, impostor, scorer.calibration.mean_of_top(_TOP_SHARE))
