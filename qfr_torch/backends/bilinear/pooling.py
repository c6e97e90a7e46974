"""From the images of a template to one direction and one row of the network's inputs."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.data.templates import Templates
from qfr_torch.numerics.groups import group_shares, group_sums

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
    shares = group_shares(odds, templates.media, count)
    media = group_sums(shares * torch.cat([directions, inputs, trust], 1), templates.media, count)
    media[:, :size] = F.normalize(media[:, :size])
    owners = templates.index.new_zeros(count).scatter_(0, templates.media, templates.index)
    shares = group_shares(group_sums(odds, templates.media, count), owners, templates.count)
    means = group_sums(shares * media, owners, templates.count)
    plurality = 1 - group_sums(shares.square(), owners, templates.count)
    disagreement = 1 - means[:, :size].norm(dim=1, keepdim=True)
    inputs = torch.cat([means[:, size:-1], _SIZE_GAIN * plurality, _DISAGREEMENT_GAIN * disagreement], 1)
    return Pooled(F.normalize(means[:, :size]), inputs, means[:, -1:])
