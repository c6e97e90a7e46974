"""The cost of a log-likelihood ratio."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_SHARES = 0.65, 0.35
"""Of the two priors. A greater share for the low rate costs equal error rate."""


def priors_for(fmr: float) -> tuple[float, float]:
    """Even log-odds of a genuine pair, and those at which the Bayes decision's false match rate is under ``fmr``."""
    return 0.0, math.log(fmr)


def cost(ratios: Tensor, genuine: Tensor, fmr: float) -> Tensor:
    """Each pair's cross-entropy, mixed over both :func:`priors_for` ``fmr``.

    Both are proper scoring rules, so the ratios stay calibrated. For ratios of zero, the two classes' means sum to one.
    """
    total, signs = torch.zeros_like(ratios), 1 - 2 * genuine.to(ratios)
    for log_odds, share in zip(priors_for(fmr), _SHARES, strict=True):
        prior = 1 / (1 + math.exp(-log_odds))
        entropy = -prior * math.log(prior) - (1 - prior) * math.log1p(-prior)
        weights = torch.where(genuine, ratios.new_full((), prior), 1 - prior) * (share / entropy)
        total = total + weights * F.softplus(signs * (ratios + log_odds))
    return total
