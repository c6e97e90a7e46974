"""From an embedding to the direction that says who it is, and to traits that say how far that can be believed."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.moments import Standardiser, discriminant_axes, plda_weights, shrink, within_between
from qfr_torch.numerics.product import product
from qfr_torch.numerics.ridge import ridge
from qfr_torch.numerics.state import Stored, unfitted

FARTHEST = 4.0
"""No fitted function is extrapolated beyond so many deviations of its input."""
_RANDOM_UNITS = 32
_COHORT_AXES = 64
"""So many leading axes of the training directions estimate the variance of an image's impostor cosines."""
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

    def stored(self) -> Stored:
        return {"standardiser": self.standardiser, "mixing": self.mixing, "offsets": self.offsets}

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
    """How unit embeddings vary: with the features, within a person, and between people.

    Attributes:
        mean, nuisance: (d,) and (d, E): the embedding to expect, as an affine function of the expanded features.
        within, between: (d, d) covariances of what is left, the first with some of the nuisance put back.
    """

    expansion: Expansion
    mean: Tensor
    nuisance: Tensor
    within: Tensor
    between: Tensor

    @staticmethod
    def of(units: Tensor, features: Tensor, people: Tensor) -> Variation:
        """Learns from ``units`` (N, d). The nuisance is fitted within people, so it takes nothing of who they are."""
        expansion = Expansion()
        expansion.fit(features, people)
        expanded = expansion(features)
        means, sizes, places = group_means(units, people)
        changes = expanded - group_means(expanded, people).means[places]
        nuisance = ridge(changes, units - means[places], len(units) - len(means)).T * _SUBTRACTED_SHARE
        sizes = sizes.to(units)
        # The mean of a few people is mostly those people; James and Stein's factor keeps the part that is not.
        mean = units.mean(0)
        noise = (means - mean).square().sum() / max(len(means) - 1, 1) * (sizes / len(units)).square().sum()
        mean = mean * (1 - noise / mean.square().sum().clamp_min(1e-20)).clamp_min(0) - nuisance @ expanded.mean(0)
        within, of_means = within_between(units - expanded @ nuisance.T, people)
        between = of_means - within * sizes.reciprocal().mean()
        within = within.lerp(within_between(units, people)[0], _UNREMOVED_SHARE)
        return Variation(expansion, mean, nuisance, within.double(), between.double())

    def residuals(self, units: Tensor, features: Tensor) -> Tensor:
        """``units`` (N, d) less what their features lead one to expect."""
        return units - F.linear(self.expansion(features), self.nuisance, self.mean)

    def factor(self, shrinkage: float) -> Tensor:
        """Axes (d, d), as rows, that whiten ``within`` and have PLDA's weights, with both covariances shrunk."""
        ratios, axes = discriminant_axes(
            shrink(self.within, shrinkage), shrink(self.between, max(shrinkage, _LEAST_BETWEEN_SHRINKAGE))
        )
        weighted = axes * plda_weights(ratios.clamp_min(_LEAST_RATIO))
        return (weighted / weighted.square().mean().sqrt() / len(axes) ** 0.5).T.float()


class IdentityProjection(nn.Module):
    """Removes the nuisance and applies PLDA's metric, by one product.

    The metric's root is the symmetric one. That leaves a direction in the embedding's own coordinates, where it can be
    blended with the embedding itself.

    An image's six traits are the logarithms of its projected length and of the variance of its impostor cosines; the
    cosine between its direction and its embedding; and the embedding's position along three ``trait_axes``: the mean,
    and the two directions that best predict an image's genuine cosines, across people and within one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.expansion = Expansion()
        self.weight, self.nuisance, self.offset, self.cohort_floor = unfitted(), unfitted(), unfitted(), unfitted()
        self.trait_axes, self.trait_offsets = unfitted(), unfitted()

    def stored(self) -> Stored:
        return {
            "expansion": self.expansion,
            "weight": self.weight,
            "nuisance": self.nuisance,
            "offset": self.offset,
            "cohort_floor": self.cohort_floor,
            "trait_axes": self.trait_axes,
            "trait_offsets": self.trait_offsets,
        }

    def fit(self, variation: Variation, shrinkage: float, units: Tensor, features: Tensor) -> Tensor:
        """Sets all but the trait axes, and returns the directions (N, d) of the training images."""
        _, scales, axes = torch.linalg.svd(variation.factor(shrinkage))
        root = axes.T * scales @ axes
        directions = F.normalize(product(variation.residuals(units, features), root))
        # The cohort's second moment is its leading axes over a level floor, which spares a second d × d product.
        variances, axes = torch.linalg.eigh(directions.T @ directions / len(directions))
        kept = min(_COHORT_AXES, len(axes) // 2)
        self.cohort_floor = variances[: len(axes) - kept].mean().clamp_min(1e-3 / len(axes))
        leading = (axes * (variances - self.cohort_floor).clamp_min(0).sqrt()).T[len(axes) - kept :]
        self.expansion, self.weight = variation.expansion, torch.cat([root, leading @ root])
        self.nuisance, self.offset = self.weight @ variation.nuisance, self.weight @ variation.mean
        return directions

    def fit_trait_axes(self, units: Tensor, directions: Tensor, people: Tensor) -> None:
        """Sets the trait axes from the training images' ``units`` and ``directions`` (N, d)."""
        means, sizes, places = group_means(directions, people)
        mated = sizes[places] > 1
        cosines = ((directions * means[places]).sum(1) * sizes[places] - 1)[mated] / (sizes[places][mated] - 1)
        own, _, places = group_means(cosines[:, None], people[mated])
        targets = torch.stack([cosines - cosines.mean(), cosines - own[places, 0]], 1)
        predictors = ridge(units[mated] - units[mated].mean(0), targets, len(targets) - 1)
        axes = torch.cat([units.mean(0, keepdim=True), predictors.T])
        # Projections fitted on different people must give positions on one scale.
        positions = Standardiser()
        positions.fit(units @ axes.T)
        self.trait_axes, self.trait_offsets = axes * positions.gain[:, None], -positions.centre * positions.gain

    def forward(self, units: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """The unit directions (N, d) and the traits (N, 6) of ``units`` (N, d)."""
        size = self.weight.shape[1]
        projected = product(units, self.weight).sub_(product(self.expansion(features), self.nuisance)).sub_(self.offset)
        lengths = projected[:, :size].norm(dim=1, keepdim=True).clamp_min(1e-12)
        projected = projected / lengths
        directions, variances = projected[:, :size], projected[:, size:].square().sum(1, True) + self.cohort_floor
        agreements, positions = (directions * units).sum(1, True), F.linear(units, self.trait_axes, self.trait_offsets)
        return directions, torch.cat([lengths.log(), variances.log(), agreements, positions], 1)
