"""Calibration and thresholds, from the scores of people whom the fit did not see."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from qfr_torch.base.errors import InputError
from qfr_torch.metrics.distribution import Distribution, tail_ranks
from qfr_torch.metrics.rates import eer_threshold, require_support
from qfr_torch.numerics.codes import Side
from qfr_torch.numerics.state import unfitted

FEWEST_FALSE_MATCHES = 3
"""By the rule of three, fewer could not show that a rate has been met."""
_TABLE_DETAIL = 100
"""The table of thresholds has one for every step of a hundredth in the rate."""
_DECADE_RATE = 1e-3
"""The tail's slope is read between this rate and ten times it. Further out, a few look-alikes would set it."""
_MISLABELLED = 0.2
"""How many pairs of each class count as mislabelled, which keeps the map finite if the classes do not overlap."""


class AffineMap(NamedTuple):
    """``scale * score + shift``."""

    scale: float = 1.0
    shift: float = 0.0

    def __call__(self, scores: Tensor) -> Tensor:
        return scores * self.scale + self.shift


class Calibration(nn.Module):
    """An affine map to natural-log likelihood ratios, and the thresholds of the mapped scores.

    Being affine, the map folds into the vectors of a back end whose score is an inner product. Until it is fitted, it
    is the identity and has no thresholds.

    Attributes:
        false_matches: (R,) ascending counts of the held-out impostor pairs, of which the last is all of them.
        threshold_bits: (R,) the threshold that lets in so many. It is kept as the bits of a float64, which ``.float()``
            does not touch, since a black box's scores may need that precision.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale: Tensor = nn.Buffer(torch.ones((), dtype=torch.float32))
        self.shift: Tensor = nn.Buffer(torch.zeros((), dtype=torch.float32))
        self.false_matches, self.threshold_bits, self.eer_threshold_bits = unfitted(), unfitted(), unfitted()

    @property
    def mapping(self) -> AffineMap:
        """The map from the back end's scores to the final ones."""
        return AffineMap(float(self.scale), float(self.shift))

    def fit(self, genuine: Distribution, impostor: Distribution, affine: bool) -> None:
        """Learns from held-out scores, as the back end gave them. The map stays the identity unless ``affine``."""
        scale, shift = logistic_map(genuine, impostor) if affine else AffineMap()
        self.scale, self.shift = self.scale.new_tensor(scale), self.shift.new_tensor(shift)
        self.fit_thresholds(impostor, scale, shift)
        equal = scale * eer_threshold(genuine, impostor) + shift
        self.eer_threshold_bits = _bits([equal])

    def fit_thresholds(self, impostor: Distribution, scale: float = 1.0, shift: float = 0.0) -> None:
        """Sets the thresholds for false match rates alone, from scores that ``scale`` and ``shift`` make final."""
        self.false_matches = torch.from_numpy(tail_ranks(impostor.total, _TABLE_DETAIL))
        highest = impostor.ranked((impostor.total - 1 - self.false_matches.numpy()).clip(0))
        # Midway to the next higher score, so that rounding cannot lift a whole tie over the threshold.
        ceiling = impostor.values[-1] + 1e-3 * (impostor.values[-1] - impostor.values[0])
        higher = np.concatenate([impostor.values, [ceiling]])[np.searchsorted(impostor.values, highest, "right")]
        above = np.maximum((highest.astype(np.float64) + higher) / 2, np.nextafter(highest, np.inf))
        self.threshold_bits = _bits(scale * above + shift)

    @property
    def impostors(self) -> int:
        """How many impostor pairs the thresholds rest on."""
        return int(self.false_matches[-1]) if len(self.false_matches) else 0

    def forward(self, scores: Tensor, out: Tensor | None = None) -> Tensor:
        """Calibrates ``scores``, into ``out`` if that is given."""
        if scores.is_cpu:
            # The CPU vectorises one scalar tensor but not two, and reading the scale costs it nothing.
            return torch.add(self.shift, scores, alpha=float(self.scale), out=out)
        return torch.addcmul(self.shift, scores, self.scale, out=out)

    def fold(self, vectors: Tensor, side: Side) -> Tensor:
        """``vectors`` (N, d) as (N, d + 1), whose inner products are calibrated."""
        folded = torch.cat([vectors, torch.ones_like(vectors[:, :1])], 1)
        return (
            folded
            if side == "gallery"
            else folded.mul_(torch.cat([self.scale.expand(vectors.shape[1]), self.shift[None]]))
        )

    @property
    def lowest_rate(self) -> float:
        """The lowest false match rate that is supported."""
        return FEWEST_FALSE_MATCHES / max(self.impostors, FEWEST_FALSE_MATCHES)

    @property
    def decade(self) -> float:
        """How far the threshold rises for a tenth of the false match rate, by which the tail is extrapolated."""
        rate = min(max(_DECADE_RATE, 10 * self.lowest_rate), 0.05)
        return self._from_table(rate) - self._from_table(10 * rate)

    def supports(self, fmr: float) -> bool:
        """Whether there were enough impostor pairs to set a threshold for ``fmr``."""
        return fmr * self.impostors >= FEWEST_FALSE_MATCHES * (1 - 1e-12)

    def require_support(self, fmr: float | None) -> None:
        """Refuses a rate that there were too few impostor pairs for, and a model that has no thresholds at all."""
        if not self.impostors:
            raise InputError("this model was not fitted, so it has no thresholds")
        if fmr is not None:
            require_support(fmr, self.impostors, FEWEST_FALSE_MATCHES)

    def threshold(self, fmr: float | None) -> float:
        """The threshold for a false match rate, or without one for equal error rates."""
        self.require_support(fmr)
        return float(self.eer_threshold_bits.view(torch.float64)) if fmr is None else self._from_table(fmr)

    def rough_threshold(self, fmr: float) -> float:
        """The threshold for ``fmr``, extrapolated if too few pairs support it. An unfitted model accepts nothing."""
        if self.supports(fmr) or not self.impostors:
            return self._from_table(fmr)
        return self._from_table(self.lowest_rate) + self.decade * math.log10(self.lowest_rate / fmr)

    def mean_of_top(self, share: float) -> float:
        """The mean of the highest ``share`` of the impostor scores."""
        return float(np.mean([self._from_table(share * (step + 0.5) / 50) for step in range(50)]))

    def _from_table(self, fmr: float) -> float:
        if not self.impostors:
            return math.inf
        place = int((self.false_matches.double() <= fmr * self.impostors * (1 + 1e-12)).sum()) - 1
        return float(self.threshold_bits.view(torch.float64)[place])

    def set_thresholds(self, threshold: Callable[[float], float], lowest_rate: float) -> None:
        """Takes the ``threshold`` of each false match rate from elsewhere, down to ``lowest_rate``."""
        impostors = max(self.impostors, round(FEWEST_FALSE_MATCHES / lowest_rate))
        self.false_matches = torch.from_numpy(tail_ranks(impostors, _TABLE_DETAIL))
        rates = [max(count, FEWEST_FALSE_MATCHES) / impostors for count in self.false_matches.tolist()]
        self.threshold_bits = _bits([*map(threshold, rates)])


def _bits(values: Sequence[float] | np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float64).view(torch.int64)


def logistic_map(genuine: Distribution, impostor: Distribution) -> AffineMap:
    """The positive scale and the shift that minimise Cllr, by Newton's method."""
    (genuine_scores, genuine_counts), (impostor_scores, impostor_counts) = genuine.condensed(), impostor.condensed()
    scores = np.concatenate([genuine_scores, impostor_scores])
    weights = np.concatenate([genuine_counts / genuine.total, impostor_counts / impostor.total])
    sizes = len(genuine_scores), len(impostor_scores)
    targets = np.repeat([1 - _MISLABELLED / genuine.total, _MISLABELLED / impostor.total], sizes)
    centre = np.average(scores, weights=weights)
    spread = math.sqrt(np.average((scores - centre) ** 2, weights=weights)) or 1.0
    inputs = np.column_stack([(scores - centre) / spread, np.ones_like(scores)])

    def cost(line: np.ndarray) -> float:
        return float(weights @ (np.logaddexp(0, inputs @ line) - targets * (inputs @ line)))

    line = np.zeros(2)
    for _ in range(100):
        chances = (1 + np.tanh(inputs @ line / 2)) / 2
        curvature = (inputs.T * weights * chances * (1 - chances)) @ inputs + 1e-12 * np.eye(2)
        step = np.linalg.solve(curvature, inputs.T @ (weights * (targets - chances)))
        while cost(line + step) > cost(line):
            step /= 2
        line += step
        if np.abs(step).max() < 1e-7:
            break
    # A model that did no better than chance says nothing, rather than the opposite of its matcher.
    slope, intercept = line if line[0] > 1e-3 else (1e-3, 0.0)
    return AffineMap(float(slope / spread), float(intercept - slope * centre / spread))
