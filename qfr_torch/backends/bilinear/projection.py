"""From an embedding to the direction that says who it is, and to traits that say how far that can be believed."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.bilinear.variation import Expansion, Variation
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.moments import (
    Standardiser,
    gram,
    ridge,
    symmetric_root,
)
from qfr_torch.numerics.product import product
from qfr_torch.numerics.state import unfitted
from qfr_torch.numerics.subspace import Subspace

_COHORT_AXES = 64
"""So many leading axes of the training directions estimate the variance of an image's impostor cosines."""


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
        self.subspace, self.expansion = Subspace(), Expansion()
        self.weight, self.cohort_floor = unfitted(), unfitted()
        self.trait_axes, self.trait_offsets = unfitted(), unfitted()

    def fit(self, variation: Variation, shrinkage: float, units: Tensor, features: Tensor) -> Tensor:
        """Sets all but the trait axes, and returns the directions (N, d) of the training images."""
        root = symmetric_root(variation.factor(shrinkage))
        self.subspace, coordinates = variation.subspace, variation.subspace(units)
        directions = F.normalize(product(variation.residuals(coordinates, features), root))
        # The cohort's second moment is its leading axes over a level floor, which spares a second d × d product.
        variances, axes = torch.linalg.eigh(gram(directions) / len(directions))
        kept = min(_COHORT_AXES, len(axes) // 2)
        self.cohort_floor = variances[: len(axes) - kept].mean().clamp_min(1e-3 / len(axes))
        leading = (axes * (variances - self.cohort_floor).clamp_min(0).sqrt()).T[len(axes) - kept :]
        if self.subspace.outside:
            # Among so many dimensions, the leading axes are those of the training people and of no cohort.
            leading, self.cohort_floor = 0 * leading, root.new_ones(())
        self.expansion, rows = variation.expansion, torch.cat([root, leading @ root])
        self.weight = torch.cat([rows, -rows @ variation.nuisance, -rows @ variation.mean[:, None]], 1)
        return self.subspace.lift(directions, coordinates, units)

    def fit_trait_axes(self, units: Tensor, directions: Tensor, people: Tensor | None) -> None:
        """Sets the trait axes from the training images' ``units`` and ``directions`` (N, d).

        Without ``people`` (N,), only the mean is an axis.
        """
        predictors = 0 * units[:2] if people is None else self._predictors(units, directions, people)
        axes = torch.cat([units.mean(0, keepdim=True), predictors])
        # Projections fitted on different people must give positions on one scale.
        positions = Standardiser()
        positions.fit(units @ axes.T)
        self.trait_axes, self.trait_offsets = axes * positions.gain[:, None], -positions.centre * positions.gain

    def _predictors(self, units: Tensor, directions: Tensor, people: Tensor) -> Tensor:
        means, sizes, places = group_means(directions, people)
        mated = sizes[places] > 1
        cosines = ((directions * means[places]).sum(1) * sizes[places] - 1)[mated] / (sizes[places][mated] - 1)
        own, _, places = group_means(cosines[:, None], people[mated])
        targets = torch.stack([cosines - cosines.mean(), cosines - own[places, 0]], 1)
        inputs = self.subspace.inside(self.subspace(units[mated]))
        return self.subspace.axes(ridge(inputs - inputs.mean(0), targets, len(targets) - 1).T)

    def forward(self, units: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """The unit directions (N, d) and the traits (N, 6) of ``units`` (N, d)."""
        coordinates = self.subspace(units)
        size = coordinates.shape[1]
        projected = product(
            torch.cat([coordinates, self.expansion(features), torch.ones_like(units[:, :1])], 1), self.weight
        )
        lengths = projected[:, :size].norm(dim=1, keepdim=True).clamp_min(1e-12)
        projected = projected.div_(lengths)
        directions, variances = projected[:, :size], projected[:, size:].square().sum(1, True) + self.cohort_floor
        agreements = (directions * coordinates).sum(1, True)
        positions = F.linear(units, self.trait_axes, self.trait_offsets)
        traits = torch.cat([lengths.log(), variances.log(), agreements, positions], 1)
        return self.subspace.lift(directions, coordinates, units), traits
