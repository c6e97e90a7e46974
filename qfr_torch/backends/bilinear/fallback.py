"""The calibrated raw score that a model falls back to, and how much weight what it learnt deserves beside that."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.bilinear.terms import cost
from qfr_torch.data.pairs import PairList
from qfr_torch.metrics.calibration import AffineMap, logistic_map
from qfr_torch.metrics.distribution import Distribution
from qfr_torch.numerics.groups import group_sums
from qfr_torch.numerics.state import unfitted

_STANDARD_ERRORS = 2
ENOUGH_PEOPLE = 25
"""With fewer, the standard errors and the calibration are themselves too uncertain to be taken at their word."""
_PRIOR_SLOPE, _PRIOR_CROSSING = 2.5, 2.0
"""A middling matcher's calibration, in deviations of its impostor scores above their mean."""


class Fallback(nn.Module):
    r"""The calibrated raw cosine, as a vector and a bias for each image.

    With :math:`x = m + r`, the cosine is :math:`r_p^\top r_g + m^\top r_p + m^\top r_g + m^\top m`. Blending :math:`r`
    rather than :math:`x` with a learnt direction keeps a matcher's large common mean :math:`m` out of the cross terms.
    """

    def __init__(self) -> None:
        super().__init__()
        self.gain, self.centre, self.bias = unfitted(), unfitted(), unfitted()

    def fit(self, mean: Tensor, calibration: AffineMap) -> None:
        """Takes the ``mean`` (d,) of the unit embeddings, and the ``calibration`` of their cosine."""
        slope, intercept = calibration
        self.gain, self.centre = mean.new_tensor(slope**0.5), mean[None] * slope**0.5
        self.bias = ((intercept + self.centre.double().square().sum(1)) / 2).float()

    def forward(self, units: Tensor) -> tuple[Tensor, Tensor]:
        """The vectors (N, d) and the biases (N, 1) of ``units`` (N, d)."""
        vectors = torch.addcmul(-self.centre, units, self.gain)
        return vectors, F.linear(vectors, self.centre, self.bias)


def calibration_of(pairs: PairList) -> AffineMap:
    """The map of the scores of ``pairs`` with the least Cllr."""
    return logistic_map(*map(Distribution, pairs.classes))


def middling_calibration(impostors: Tensor) -> AffineMap:
    """The calibration of a middling matcher that gives these ``impostors``' scores (T,)."""
    centre, spread = float(impostors.mean()), float(impostors.std(correction=0)) or 1.0
    return AffineMap(_PRIOR_SLOPE / spread, -_PRIOR_SLOPE * (centre / spread + _PRIOR_CROSSING))


def regularised_calibration(pairs: PairList, people: int) -> AffineMap:
    """The calibration of ``pairs``, drawn toward a middling matcher's if only a few ``people`` have genuine ones."""
    (slope, intercept), doubt = calibration_of(pairs), max(0.0, 1 - people / ENOUGH_PEOPLE)
    prior = middling_calibration(pairs.scores[~pairs.genuine])
    crossing = (1 - doubt) * -intercept / slope + doubt * -prior.shift / prior.scale
    slope = slope ** (1 - doubt) * prior.scale**doubt
    return AffineMap(slope, -slope * crossing)


def choose_learnt_weight(raw: PairList, learnt: Tensor, people: Tensor, fmr: float) -> float:
    """The weight, from 0 to 1, at which held-out ratios ``learnt`` (T,) surely save the most cost over ``raw`` ones."""
    before = cost(raw.scores, raw.genuine, fmr)
    most = min(1.0, len(people[raw.rows[raw.genuine]].unique()) / ENOUGH_PEOPLE)
    savings = {
        weight: _sure_saving(before - cost(raw.scores.lerp(learnt, weight), raw.genuine, fmr), raw, people)
        for weight in (most * step / 10 for step in range(11))
    }
    return max(savings, key=savings.__getitem__)


def _sure_saving(savings: Tensor, pairs: PairList, people: Tensor) -> float:
    """The sum of both classes' mean ``savings`` (T,), or zero if that is within two standard errors of it.

    Pairs that share a person are not independent, so the variance is summed over people, and widened as Student's is
    when they are few. With three or fewer nothing is sure.
    """
    owners, influence, saving = people[pairs.rows], savings.new_zeros(int(people.max()) + 1), 0.0
    for kind, sides in ((pairs.genuine, 1), (~pairs.genuine, 2)):
        saving += float(savings[kind].mean())
        deviations = (savings[kind] - savings[kind].mean()) / kind.sum()
        influence += group_sums(deviations.repeat_interleave(sides), owners[kind, :sides].flatten(), len(influence))
    count = len(owners[pairs.genuine].unique())
    sure = count > 3 and saving > _STANDARD_ERRORS * float(influence.norm()) * (count / (count - 3)) ** 0.5
    return saving if sure else 0.0
