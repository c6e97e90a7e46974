"""A cohort: unlabelled images from where a model runs, against which its thresholds are checked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance
from qfr_torch.data.trials import permutation
from qfr_torch.metrics.unlabelled import FEWEST_PEOPLE, UnlabelledThresholds
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery, entries_at, entries_of
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.tiling import crossed_tiles
from qfr_torch.numerics.familiarity import Familiarity
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.numerics.precision import inference

Cohort = Samples | Gallery | tuple[Samples | Gallery, Samples | Gallery]

NO_COHORT = (
    "the cohort is too small, or mostly a few people, so the threshold is the one from training; "
    f"it takes about 100 images of {FEWEST_PEOPLE} people or more"
)
_MOST_IMAGES = 2400
"""Their pairs hold some thousands of false matches at a rate of 0.1%, and cluster in a fraction of a second."""
_FEWEST_ON_A_SIDE = 20
_NEW_KIND = 0.25
"""Where so many of a cohort's images are unfamiliar, they are its own kind of photo, and not a few bad ones."""


@dataclass(frozen=True)
class CheckedCohort:
    """What a cohort of so many ``images`` showed.

    Attributes:
        description: (N, I) of its images, if they are of a kind that the model was not trained on.
    """

    thresholds: UnlabelledThresholds
    images: int
    description: Tensor | None

    def holds(self, description: Tensor) -> Tensor:
        """Which of some images, by their ``description`` (M, I), are of the cohort's own new kind."""
        if self.description is None:
            return torch.zeros(len(description), dtype=torch.bool)
        scale, familiarity = Standardiser(), Familiarity()
        scale.fit(self.description)
        familiarity.fit(scale(self.description), width=0.1)
        return familiarity(scale(description.cpu().float()))[:, 0] == 1


@inference
def check_cohort(scorer: Scorer, cohort: Cohort) -> CheckedCohort | None:
    """Scores an even sample of ``cohort``, reading no label. Gives ``None`` if it is too small, or mostly a few people.

    Of a (probes, gallery) pair, the rate is that of the pairs across the two.
    """
    sides = list(cohort) if isinstance(cohort, tuple | list) else [cohort]
    if not 1 <= len(sides) <= 2 or not all(isinstance(side, Samples | Gallery) for side in sides):
        raise InputError("a cohort is Samples, a Gallery, or a (probes, gallery) pair of them")
    if scorer.front_end.black_boxes:
        raise InputError("this model was trained on a black box's scores; give them to qfr score with scores=")
    sides = sides[:1] if sides[0] is sides[-1] else sides
    if min(len(entries_of(side)) for side in sides) < _FEWEST_ON_A_SIDE:
        return None
    drawn = [_both_ways(scorer, _draw(side, _MOST_IMAGES // len(sides))) for side in sides]
    probes, entries = (Encoded.join(each) for each in zip(*drawn, strict=True))

    # An image that stands twice, or on both sides, counts once.
    firsts, places = map(torch.from_numpy, first_appearance(_keys(entries)))
    on_side = [torch.zeros(len(firsts), dtype=torch.bool) for _ in range(2)]
    on_side[0][places[: len(drawn[0][0])]], on_side[1][places[-len(drawn[-1][0]) :]] = True, True
    probes, entries = probes[firsts], entries[firsts]

    scores = torch.empty(len(firsts), len(firsts), dtype=scorer.like.dtype)
    for tile in crossed_tiles(
        scorer, probes, Gallery(entries, np.arange(len(firsts)).astype(str), None), clients=False
    ):
        scores[tile.rows, tile.columns] = scorer.compare(tile)
    return _checked(scorer, scores, on_side[0][:, None] & on_side[1], entries)


@inference
def check_matrix(scorer: Scorer, rescored: Comparisons, probes: Samples, gallery: Samples) -> CheckedCohort | None:
    """:func:`check_cohort` for a black box's matrix, once ``rescored``, and the images on its two sides."""
    if rescored.scores.ndim != 3 or rescored.probes is None or rescored.gallery is None:
        return None
    names = rescored.probes.names, rescored.gallery.names
    distinct = np.union1d(*names)
    kept = np.sort(distinct[permutation(len(distinct), 0)[:_MOST_IMAGES].numpy()])
    rows, columns = (np.flatnonzero(np.isin(side, kept)) for side in names)
    scores = torch.full((len(kept), len(kept)), torch.nan, dtype=rescored.scores.dtype)
    places = np.searchsorted(kept, names[0][rows])[:, None], np.searchsorted(kept, names[1][columns])
    scores[places] = rescored.scores[0][rows[:, None], columns]
    if not (len(rows) and len(columns)):
        return None
    images = Encoded.join([scorer.encode(side, "probe", warn=False) for side in (probes[rows], gallery[columns])])
    return _checked(scorer, scores, ~scores.isnan(), images)


def _checked(scorer: Scorer, scores: Tensor, counted: Tensor, images: Encoded) -> CheckedCohort | None:
    usable = images[(~images.failed).nonzero()[:, 0]]
    new_kind = bool((usable.trust < 1).float().mean() > _NEW_KIND)
    thresholds = UnlabelledThresholds.of(scores, counted.fill_diagonal_(False), scorer.calibration, new_kind)
    description = usable.description.cpu().float() if new_kind and usable.description is not None else None
    return None if thresholds is None else CheckedCohort(thresholds, len(scores), description)


def _draw(side: Samples | Gallery, most: int) -> Samples | Gallery:
    """At most so many of its images, or of its templates."""
    count = len(entries_of(side))
    return side if count <= most else entries_at(side, permutation(count, 0)[:most].sort().values.numpy())


def _both_ways(scorer: Scorer, side: Samples | Gallery) -> tuple[Encoded, Encoded]:
    """``side`` as probes, and as gallery entries."""
    entries = scorer.enrol(side, warn=False).encoded.to(scorer.like)
    return scorer.as_probes(entries) if isinstance(side, Gallery) else scorer.encode(side, "probe", warn=False), entries


def _keys(encoded: Encoded) -> np.ndarray:
    """A number that is the same for the same image. Rounding hides what the size of its batch does to the last bits."""
    values = encoded.codes["vector"] if encoded.embeddings is None else encoded.embeddings
    return np.unique(
        values[:, :: -(-values.shape[1] // 64)].bfloat16().float().cpu().numpy(), axis=0, return_inverse=True
    )[1].ravel()
