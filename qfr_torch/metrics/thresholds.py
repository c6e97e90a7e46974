"""The score to accept at, for any false match rate: training's, raised where a job shows that it is too lax."""

from __future__ import annotations

import math
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from qfr_torch.metrics.calibration import AffineMap, Calibration
from qfr_torch.numerics.linkage import average_linkage

FEWEST_PEOPLE = 20
"""The scores among fewer people say more about those people than about strangers."""
COHORT_RATES = 0.1, 0.01
"""The false match rates at which a cohort's scores are read. Further out, the genuine pairs that clustering misses
would outnumber the false matches. Chosen on the moves of ``benchmarks/elsewhere.py``."""
_ROUNDS = 3
_LOWEST_COHORT_RATE, _COHORT_FALSE_MATCHES = 1e-3, 30
"""A cohort supports a rate that training does not, down to this one, if its pairs would hold so many false matches."""


@dataclass(frozen=True)
class Thresholds:
    """Training's thresholds, and what any other impostor scores have shown. Those can only make a threshold stricter.

    Attributes:
        trained: The model's calibration.
        ceiling: The highest score that there can be.
        maps: For each other set of impostor scores, the map from training's thresholds to that set's.
        cohort_images, cohort_pairs: The size of the cohort that was read, if any, and its number of impostor pairs.
    """

    trained: Calibration
    ceiling: float = math.inf
    maps: tuple[AffineMap, ...] = ()
    cohort_images: int = 0
    cohort_pairs: int = 0

    def at(self, fmr: float) -> float:
        """The strictest threshold for ``fmr``."""
        return self.raised(self.of_training(fmr))

    def of_training(self, fmr: float) -> float:
        """Training's own. One that is extrapolated goes at most halfway to the ceiling, so that something can match."""
        if self.trained.supports(fmr):
            return self.trained.rough_threshold(fmr)
        halfway = (self.trained.rough_threshold(self.trained.lowest_rate) + self.ceiling) / 2
        return min(self.trained.rough_threshold(fmr), halfway)

    def raised(self, trained: float) -> float:
        """The strictest threshold that corresponds to one of training's."""
        return max([trained, *(each.scale * trained + each.shift for each in self.maps)])

    @property
    def lowest_rate(self) -> float:
        """The lowest false match rate that training or the cohort has enough impostor pairs for."""
        of_cohort = max(_LOWEST_COHORT_RATE, _COHORT_FALSE_MATCHES / self.cohort_pairs) if self.cohort_pairs else 1.0
        return min(self.trained.lowest_rate, of_cohort)

    def as_calibration(self) -> Calibration:
        """A copy of training's calibration that has these thresholds as its own."""
        calibration = deepcopy(self.trained)
        calibration.set_thresholds(self.at, self.lowest_rate)
        for equal_errors in calibration.eer_threshold_bits.view(torch.float64):
            equal_errors.fill_(self.raised(float(equal_errors)))
        return calibration

    def raised_by(self, impostor: Tensor, rates: tuple[float, float]) -> Thresholds:
        """These thresholds, or the stricter ones of the ``impostor`` scores (T,).

        Training's tail is shifted and stretched to pass through those scores at the two false match ``rates``.
        """
        lax, strict = map(self.of_training, rates)
        low, high = np.quantile(impostor.cpu().numpy(), [1 - rate for rate in rates]).tolist()
        scale = (high - low) / (strict - lax) if strict > lax and high > low else 1.0
        return replace(self, maps=(*self.maps, AffineMap(scale, high - scale * strict)))

    def raised_by_cohort(self, scores: Tensor, counted: Tensor) -> Thresholds:
        """These thresholds, or the stricter ones of N unlabelled images. Too few people change nothing.

        The highest scores among such images are genuine pairs. So the images are clustered at a lax threshold, which
        leaves hardly a genuine pair between clusters, however many images one person has. Since that threshold is
        itself what is being sought, it takes a few rounds.

        Args:
            scores: (N, N) with the probes in the rows; NaN where unknown.
            counted: (N, N) mask of the pairs whose rate is wanted.
        """
        found, counted = self, counted & scores.isfinite()
        both_ways = torch.stack([scores, scores.T]).nanmean(0)
        for _ in range(_ROUNDS):
            level = found.at(COHORT_RATES[1])
            # An unknown score is put at the level itself, where it counts neither for a merger nor against it.
            clusters = average_linkage((both_ways - level).nan_to_num_(0), None, 0)
            impostor = scores[counted & (clusters[:, None] != clusters)]
            if min(len(clusters[counted.any(side)].unique()) for side in (0, 1)) < FEWEST_PEOPLE:
                break
            found = replace(self, cohort_images=len(scores), cohort_pairs=len(impostor))
            found = found.raised_by(impostor, COHORT_RATES)
            if found.at(COHORT_RATES[1]) == level:
                break
        return found
