"""How far to rely on what was learnt, and what to fall back to."""

import torch
from torch import Tensor

from qfr_torch.backends.bilinear.network import Line
from qfr_torch.backends.bilinear.pairs import PairList
from qfr_torch.calibration import logistic_map
from qfr_torch.evaluation.distribution import Distribution

_PRIOR_PEOPLE = 10
_PRIOR_SLOPE, _PRIOR_CROSSING = 2.5, 2.0
"""A middling matcher's calibration, in deviations of its impostor scores above their mean."""


def line_of(scores: Tensor, genuine: Tensor) -> Line:
    """The calibration of ``scores`` (T,) with the least Cllr."""
    return logistic_map(Distribution(scores[genuine]), Distribution(scores[~genuine]))


def steady_line(pairs: PairList, people: int) -> Line:
    """The calibration of ``pairs``, drawn toward a middling matcher's if only a few ``people`` have genuine ones."""
    slope, intercept = line_of(pairs.scores, pairs.genuine)
    impostors, doubt = pairs.scores[~pairs.genuine], 1 / (1 + (people / _PRIOR_PEOPLE) ** 2)
    centre, spread = float(impostors.mean()), float(impostors.std(correction=0)) or 1.0
    crossing = (1 - doubt) * -intercept / slope + doubt * (centre + _PRIOR_CROSSING * spread)
    slope = slope ** (1 - doubt) * (_PRIOR_SLOPE / spread) ** doubt
    return slope, -slope * crossing


def reliance(savings: Tensor, pairs: PairList, people: Tensor) -> float:
    """The weight, from 0 to 1, that a model has earned by the ``savings`` (T,) in cost that it made on held-out pairs.

    It is the James–Stein factor of their mean. Pairs that share a person are not independent, so the mean's variance is
    summed over people, and widened as Student's is when they are few.
    """
    owners, influence, gain = people[pairs.rows], torch.zeros(int(people.max()) + 1), 0.0
    for kind, sides in ((pairs.genuine, 1), (~pairs.genuine, 2)):
        gain += float(savings[kind].mean())
        deviations = (savings[kind] - savings[kind].mean()) / kind.sum()
        influence.index_add_(0, owners[kind, :sides].flatten(), deviations.repeat_interleave(sides))
    count = len(owners[pairs.genuine].unique())
    if gain <= 0 or count <= 3:
        return 0.0
    return max(0.0, 1 - float(influence.square().sum()) * count / (count - 3) / gain**2)
