"""From the images of a template to one direction and one row of the network's inputs."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.templates import Templates

_SIZE_GAIN, _DISAGREEMENT_GAIN = 2, 4
"""These bring a template's own two inputs to the range of the others, with which they share a weight decay."""


class Pooled(NamedTuple):
    """T templates: ``directions`` (T, d), ``inputs`` (T, I + 2) and ``trust`` (T, 1)."""

    directions: Tensor
    inputs: Tensor
    trust: Tensor


def as_templates(inputs: Tensor) -> Tensor:
    """The inputs (N, I + 2) of single images, as :func:`pool` would give them."""
    return F.pad(inputs, (0, 2))


def pool(directions: Tensor, inputs: Tensor, trust: Tensor, quality: Tensor, templates: Templates) -> Pooled:
    """Pools N images, first into media and then into templates.

    A genuine cosine is signal / (signal + noise), so the odds of an image's ``quality`` are its signal-to-noise ratio,
    which is the weight that it deserves. Images that are not trusted count alike.

    A template's inputs are the mean of its images', the chance that two draws from it are different media, and how far
    its media disagree.
    """
    odds = quality.clamp(0.05, 0.9).logit()[:, None].mul(trust).exp() * templates.weights[:, None].to(trust)
    size, count = directions.shape[1], int(templates.media.max()) + 1
    media, _, weights = _weighted_means(torch.cat([directions, inputs, trust], 1), odds, templates.media, count)
    media[:, :size] = F.normalize(media[:, :size])
    owners = templates.index.new_zeros(count).scatter_(0, templates.media, templates.index)
    means, shares, _ = _weighted_means(media, weights, owners, templates.count)
    plurality = 1 - shares.new_zeros(templates.count, 1).index_add_(0, owners, shares.square())
    disagreement = 1 - means[:, :size].norm(dim=1, keepdim=True)
    inputs = torch.cat([means[:, size:-1], _SIZE_GAIN * plurality, _DISAGREEMENT_GAIN * disagreement], 1)
    return Pooled(F.normalize(means[:, :size]), inputs, means[:, -1:])


def _weighted_means(values: Tensor, weights: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each group's mean, each row's share of its group, and each group's weight. An empty group's mean is zero."""
    totals = weights.new_zeros(count, 1).index_add_(0, groups, weights)
    shares = weights / totals.clamp_min(1e-12)[groups]
    return values.new_zeros(count, values.shape[1]).index_add_(0, groups, shares * values), shares, totals
