"""Thresholds from the scores of images without labels.

The highest scores among such images are mostly genuine pairs, which hide the impostors' tail. So the images are
clustered into people, and the tail is read from the pairs between clusters.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.metrics.calibration import Calibration
from qfr_torch.metrics.distribution import Distribution
from qfr_torch.metrics.rates import highest_rejected
from qfr_torch.numerics.groups import group_sums
from qfr_torch.numerics.linkage import average_linkage

FEWEST_PEOPLE = 20
"""Counted as 1 / Σ share², so that one person with most of the images is about one. With fewer, the genuine pairs that
clustering misses outnumber the false matches."""
_FEWEST_PAIRS = 3000
_FEWEST_FALSE_MATCHES = 30
_LOWEST_RATE = 1e-3
"""Below it, what clustering gets wrong outweighs the tail itself, and the training tail's shape is the better guide."""
_SURE_RATE = 1e-2
_LINK_RATE = 3e-3
"""Clusters join while their mean score would pass at this false match rate; a few large ones, at a higher."""
_LONE_RATE = 2e-4
"""A pair that no third image confirms counts as genuine only at this one, since many are the very false matches."""
_HUB_QUANTILE = 0.95
"""A poor photo scores high with many strangers. Clustering takes off how far this quantile of its scores stands out."""


@dataclass(frozen=True)
class UnlabelledThresholds:
    """The scores of a cohort's ``impostor`` pairs among about so many ``people``, beside the model's ``trained``
    ones."""

    impostor: Distribution
    trained: Calibration
    people: float

    @property
    def lowest_rate(self) -> float:
        """The lowest false match rate that is read from the cohort itself."""
        return max(_LOWEST_RATE, _FEWEST_FALSE_MATCHES / self.impostor.total)

    def threshold(self, fmr: float) -> float:
        """The threshold for ``fmr``. One below :attr:`lowest_rate` is refused unless training supported it."""
        if fmr >= self.lowest_rate:
            return _threshold(self.impostor, fmr)
        trained = self.trained.threshold(fmr)
        moved = _extrapolated(self.impostor, self.trained, self.lowest_rate, trained)
        # Clustering takes the worst false matches for genuine pairs, which thins the tail. So a cohort that bears
        # training out at a higher rate may make its threshold stricter, but not laxer.
        borne_out = self.rate_at(self.trained.rough_threshold(_SURE_RATE)) > _SURE_RATE / 1.5
        return max(moved, trained) if borne_out else moved

    def rough_threshold(self, fmr: float) -> float:
        """The threshold for ``fmr``, however few pairs support it."""
        return _threshold(self.impostor, fmr)

    def rate_at(self, threshold: float) -> float:
        """The share of the cohort's impostor pairs that ``threshold`` accepts."""
        return float(1 - self.impostor.below(threshold) / self.impostor.total)

    @staticmethod
    def of(scores: Tensor, counted: Tensor, trained: Calibration, unfamiliar: bool) -> UnlabelledThresholds | None:
        """The thresholds of a cohort, or ``None`` if it has too few pairs, or is mostly a few people.

        Args:
            scores: (N, N) on the CPU, with the probes in the rows; NaN where unknown.
            counted: (N, N) mask of the pairs whose rate is wanted.
            unfamiliar: Whether the images are of a new kind, whose strangers may all score higher than in training.
        """
        counted = counted & scores.isfinite()
        if int((counted | counted.T).sum()) // 2 < _FEWEST_PAIRS:
            return None
        values, everyone = scores[counted], Distribution(scores[counted][:: -(-int(counted.sum()) // 2**17)])
        level, low = trained.rough_threshold(_LOWEST_RATE), _threshold(everyone, 0.7)
        both = _symmetric(scores)
        tree = average_linkage(_without_hubs(both), min(level, _threshold(everyone, 0.1)))
        if _count_people(tree.cut(level), counted) < FEWEST_PEOPLE and unfamiliar and low < level:
            level += max(0.0, low - trained.rough_threshold(0.7))
        clusters = tree.cut(level)
        if (people := _count_people(clusters, counted)) < FEWEST_PEOPLE:
            return None

        for _ in range(2):
            between = Distribution(values[(clusters[:, None] != clusters)[counted]])
            clusters = tree.cut(_threshold(between, max(_LINK_RATE, 0.5 / people)))
        same = (clusters[:, None] == clusters) & ~both.isnan()
        confirmed = same.sum(1) >= 2
        sure = _extrapolated(between, trained, 0.02, trained.rough_threshold(_LONE_RATE))
        genuine = same & ((confirmed[:, None] & confirmed) | (scores >= sure))
        return UnlabelledThresholds(Distribution(values[~genuine[counted]]), trained, people)


def _threshold(impostor: Distribution, rate: float) -> float:
    """Midway to the next higher score, so that rounding cannot lift a whole tie over it."""
    highest = highest_rejected(impostor, rate)
    higher = impostor.values[min(np.searchsorted(impostor.values, highest, "right"), len(impostor.values) - 1)]
    return max((float(highest) + float(higher)) / 2, float(np.nextafter(highest, np.inf)))


def _extrapolated(impostor: Distribution, trained: Calibration, rate: float, threshold: float) -> float:
    """A trained ``threshold`` under the affine map that matches the two tails at ``rate`` and at ten times that."""
    (ours, our_lower), (theirs, their_lower) = (
        [at(rate), at(10 * rate)] for at in (lambda each: _threshold(impostor, each), trained.rough_threshold)
    )
    stretch = (ours - our_lower) / (theirs - their_lower) if theirs > their_lower and ours > our_lower else 1.0
    return ours + stretch * (threshold - theirs)


def _symmetric(scores: Tensor) -> Tensor:
    """The mean of both orders of each pair, or the one that is known. No image is paired with itself."""
    known = scores.where(~scores.isnan(), scores.T)
    return known.add(known.T).div_(2).fill_diagonal_(torch.nan)


def _without_hubs(scores: Tensor) -> Tensor:
    ranks = ((1 - _HUB_QUANTILE) * (~scores.isnan()).sum(1, keepdim=True)).long()
    high = scores.nan_to_num(-torch.inf).topk(int(ranks.max()) + 1).values.gather(1, ranks)[:, 0]
    excess = (high - high.median()).clamp_min(0) / 2
    return scores - excess[:, None] - excess


def _count_people(clusters: Tensor, counted: Tensor) -> float:
    """The effective number of clusters on the side that has fewer."""
    shares = (
        group_sums(side.double(), clusters, len(clusters)) / side.sum() for side in (counted.any(1), counted.any(0))
    )
    return min(float(1 / each.square().sum()) for each in shares)
