"""How unit embeddings vary: with the features, within a person, and between people."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.training_data import Images
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.moments import (
    Scatter,
    Standardiser,
    discriminant_axes,
    plda_weights,
    ridge_of_sums,
    shrink,
    within_between,
)
from qfr_torch.numerics.state import unfitted
from qfr_torch.numerics.subspace import Subspace

FARTHEST = 4.0
"""No fitted function is extrapolated beyond so many deviations of its input."""
_RANDOM_UNITS = 32
_LEAST_BETWEEN_SHRINKAGE = 0.5
"""People are far fewer than images, so their covariance is always the less certain of the two."""
_SUBTRACTED_SHARE = 0.5
"""Of the nuisance. A wrong feature adds the same false shift to both images, which raises their cosine by its square.
Half of the subtraction removes three quarters of the nuisance's variance, for a quarter of that harm."""
_UNREMOVED_SHARE = 0.5
"""How far the covariance within people is moved back toward that before any subtraction. The metric would otherwise
magnify the nuisance's directions, and with them any error in the features, or the lack of any."""
_LEAST_RATIO = 1e-3
"""Of the variance between people to that within, so that no axis is lost altogether."""


class Expansion(nn.Module):
    """The features beside random tanh units of them, so that a linear regression can follow a curve."""

    def __init__(self) -> None:
        super().__init__()
        self.standardiser = Standardiser()
        self.mixing, self.offsets = unfitted(), unfitted()

    def fit(self, features: Tensor, people: Tensor) -> None:
        """Draws the units, which are the same for any data with as many ``features`` (N, F).

        Each feature counts by the share of its deviation that lies within ``people`` (N,). One that is constant for
        each person would otherwise give every person a shift of their own, and so say who they are.
        """
        generator, count = torch.Generator().manual_seed(0), features.shape[1]
        self.standardiser.fit(features)
        within, _ = within_between(self.standardiser(features), people)
        self.standardiser.gain = self.standardiser.gain * within.diagonal().sqrt().clamp_max(1)
        self.mixing = (
            torch.randn(_RANDOM_UNITS, count, generator=generator, dtype=torch.float32) * 1.5 / max(count, 1) ** 0.5
        )
        self.offsets = torch.randn(_RANDOM_UNITS, generator=generator, dtype=torch.float32) * 0.7

    def forward(self, features: Tensor) -> Tensor:
        """Expands ``features`` (N, F) to (N, F + 32)."""
        features = self.standardiser(features).clamp(-FARTHEST, FARTHEST)
        return torch.cat([features, F.linear(features, self.mixing, self.offsets).tanh()], 1)


@dataclass(frozen=True)
class Variation:
    """The variation of the coordinates that ``subspace`` gives.

    Attributes:
        mean, nuisance: (k,) and (k, E): the coordinates to expect, as an affine function of the expanded features.
        within, between: (k, k) covariances of what is left, the first with some of the nuisance put back. If the last
            coordinate stands for many dimensions, it has the variances of one of them.
    """

    subspace: Subspace
    expansion: Expansion
    mean: Tensor
    nuisance: Tensor
    within: Tensor
    between: Tensor

    def residuals(self, coordinates: Tensor, features: Tensor) -> Tensor:
        """``coordinates`` (N, k) less what their features lead one to expect."""
        return coordinates - F.linear(self.expansion(features), self.nuisance, self.mean)

    def factor(self, shrinkage: float) -> Tensor:
        """Axes (k, k), as rows, that whiten ``within`` and have PLDA's weights, with both covariances shrunk."""
        shares = self.within.new_ones(len(self.within))
        shares[-1] = max(self.subspace.outside, 1)
        shares /= shares.sum()
        amounts = (self.within, shrinkage), (self.between, max(shrinkage, _LEAST_BETWEEN_SHRINKAGE))
        ratios, axes = discriminant_axes(*(shrink(each, amount, each.diagonal() @ shares) for each, amount in amounts))
        weighted = axes * plda_weights(ratios.clamp_min(_LEAST_RATIO))
        return (weighted / (weighted.square().sum(1) @ shares).sqrt()).T.float()


def learn_variations(
    images: Images, masks: Sequence[Tensor], more: Iterable[Images] = (), device: torch.device | None = None
) -> list[Variation]:
    """The variation of the ``images`` in each of ``masks`` (N,), together with ``more`` people's.

    Those are read once, a few at a time, and the sums are taken on ``device``.
    """
    units, expansion, subspaces = F.normalize(images.embeddings), Expansion(), [Subspace() for _ in masks]
    expansion.fit(images.features, images.people)
    for subspace, mask in zip(subspaces, masks, strict=True):
        subspace.fit(units[mask])
    sums = [
        _sums(Images(*(each[mask] for each in images)), expansion, own, device)
        for own, mask in zip(subspaces, masks, strict=True)
    ]
    for others in more:
        found = [_sums(others, expansion, own, device) for own in subspaces[: None if subspaces[0].outside else 1]]
        sums = [(scatter + extra, rest + outside) for (scatter, rest), (extra, outside) in zip(sums, cycle(found))]
    return [_variation(*own, subspace, expansion) for own, subspace in zip(sums, subspaces, strict=True)]


def _sums(
    images: Images, expansion: Expansion, subspace: Subspace, device: torch.device | None
) -> tuple[Scatter, Tensor]:
    """The scatter of the coordinates beside the expanded features, and two sums of squares outside the subspace.

    Those are of the rows about their people's means, and of the means.
    """
    units, subspace = F.normalize(images.embeddings.to(device)), deepcopy(subspace).to(device)
    values = torch.cat([subspace.inside(subspace(units)), expansion(images.features).to(units)], 1)
    outside = torch.zeros(2, dtype=torch.float64)
    if subspace.outside:
        means, sizes, _ = group_means(units, images.people.to(units.device))
        of_means = subspace(means)[:, -1].square()
        outside = torch.stack([subspace(units)[:, -1].square().sum() - (sizes * of_means).sum(), of_means.sum()]).to(
            outside
        )
    return Scatter.of(values, images.people), outside


def _variation(scatter: Scatter, outside: Tensor, subspace: Subspace, expansion: Expansion) -> Variation:
    """The nuisance is fitted within people, so it takes nothing of who they are."""
    size = len(scatter.total) - sum(expansion.mixing.shape)
    sums, (reciprocals, people, rows, squares) = scatter.residuals, scatter.counts
    nuisance = ridge_of_sums(sums[size:, size:], sums[size:, :size], sums[:size, :size].trace(), scatter.freedom).T
    removal = torch.cat([torch.eye(size, dtype=sums.dtype), -_SUBTRACTED_SHARE * nuisance], 1)
    within, of_means = (removal @ each @ removal.T for each in (scatter.within, scatter.between))
    if subspace.outside:
        within[-1, -1], of_means[-1, -1] = (
            outside.clamp_min(0) / subspace.outside / outside.new_tensor([max(scatter.freedom, 1), people])
        )
    between, unremoved = of_means - within * reciprocals / people, within.clone()
    shaped = slice(size - bool(subspace.outside))
    unremoved[shaped, shaped] = scatter.within[shaped, shaped]
    # The mean of a few people is mostly those people; James and Stein's factor keeps the part that is not.
    mean = scatter.mean
    noise = scatter.between[:size, :size].trace() * squares / rows**2
    mean[:size] *= (1 - noise / mean[:size].square().sum().clamp_min(1e-20)).clamp_min(0)
    return Variation(
        subspace,
        expansion,
        (removal @ mean).float(),
        -removal[:, size:].float(),
        within.lerp(unremoved, _UNREMOVED_SHARE),
        between,
    )
