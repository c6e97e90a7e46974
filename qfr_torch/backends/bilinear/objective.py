"""The cost of a log-likelihood ratio."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_LOW_RATE_SHARE = 0.3


def prior_for(fmr: float) -> float:
    """The log-odds of a genuine pair at which the Bayes decision has about the false match rate ``fmr``.

    A calibrated threshold t lets through at most exp(−t) of the impostors, and in practice about exp(−t − 2).
    """
    return min(math.log(fmr) + 2, 0)


def cost(ratios: Tensor, genuine: Tensor, fmr: float) -> Tensor:
    """Each pair's cross-entropy at even odds, mixed with that at :func:`prior_for` ``fmr``.

    Both are proper scoring rules, so the ratios stay calibrated. For ratios of zero, the two classes' means sum to one.
    """
    total, signs = torch.zeros_like(ratios), torch.where(genuine, -1.0, 1.0)
    for log_odds, share in ((0.0, 1 - _LOW_RATE_SHARE), (prior_for(fmr), _LOW_RATE_SHARE)):
        prior = 1 / (1 + math.exp(-log_odds))
        entropy = -prior * math.log(prior) - (1 - prior) * math.log1p(-prior)
        weights = torch.where(genuine, prior, 1 - prior) * (share / entropy)
        total = total + weights * F.softplus(signs * (ratios + log_odds))
    return total
