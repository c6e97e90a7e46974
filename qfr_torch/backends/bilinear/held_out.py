"""Projections that each leave out one part of the people, and the shrinkage that those people favour."""

from dataclasses import replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import required
from qfr_torch.backends.bilinear.fallback import calibration_of
from qfr_torch.backends.bilinear.projection import IdentityProjection
from qfr_torch.backends.bilinear.sampling import cosines
from qfr_torch.backends.bilinear.variation import Variation, learn_variations
from qfr_torch.backends.training_data import Images, TrainingData
from qfr_torch.data.pairs import PairList
from qfr_torch.metrics.rates import cllr
from qfr_torch.numerics.moments import symmetric_root
from qfr_torch.numerics.product import product

_SHRINKAGES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
_MOST_PAIRS = 12_000


def leaving_out(parts: Tensor) -> list[Tensor]:
    """Masks (N,) of the images outside each of the ``parts``, and last one of them all."""
    return [parts != part for part in range(int(parts.max()) + 2)]


def fit_projections(
    inside: TrainingData, parts: Tensor, device: torch.device
) -> tuple[IdentityProjection, list[IdentityProjection]]:
    """The projection of all the images, and one without each part, at the shrinkage that suits the pairs ``inside``."""
    units, features, people = F.normalize(required(inside.embeddings)), inside.features, inside.people
    masks = leaving_out(parts)
    variations = learn_variations(Images(units, features, people), masks, inside.more, device)
    shrinkage = _choose_shrinkage(variations[:-1], replace(inside.thinned(_MOST_PAIRS), embeddings=units), parts)
    projections = [IdentityProjection() for _ in masks]
    for projection, variation, mask in zip(projections, variations, masks, strict=True):
        directions = projection.fit(variation, shrinkage, units[mask], features[mask])
        projection.fit_trait_axes(units[mask], directions, people[mask])
    return projections[-1], projections[:-1]


def project_held_out(
    projections: list[IdentityProjection], embeddings: Tensor, features: Tensor, parts: Tensor
) -> tuple[Tensor, Tensor]:
    """The direction (N, d) and the description (N, I) of each image, by the projection that never saw its part."""
    rows = [(parts == part).nonzero()[:, 0] for part in range(len(projections))]
    found = [each(F.normalize(embeddings[own]), features[own]) for each, own in zip(projections, rows, strict=True)]
    directions, traits = (torch.cat(pieces)[torch.cat(rows).argsort()] for pieces in zip(*found, strict=True))
    return directions, torch.cat([features, traits], 1)


def with_own(descriptions: Tensor, projection: IdentityProjection, embeddings: Tensor, features: Tensor) -> Tensor:
    """The held-out ``descriptions`` (N, I), and then those by the final ``projection``, which saw these images.

    Both must be familiar. A few training people have other traits than strangers do, and are the ones who come again.
    """
    return torch.cat([descriptions, torch.cat([features, projection(F.normalize(embeddings), features)[1]], 1)])


def _choose_shrinkage(variations: list[Variation], inside: TrainingData, parts: Tensor) -> float:
    """Walks from the middle of the choices for as long as the Cllr of the held-out cosines falls."""
    paired = torch.isin(torch.arange(len(parts)), inside.pairs.rows)
    held = [inside.among(paired & (parts == part)) for part in range(len(variations))]
    coordinates = [each.subspace(required(own.embeddings)) for each, own in zip(variations, held, strict=True)]
    pairs = PairList.join([own.pairs for own in held])

    def part_scores(variation: Variation, own: TrainingData, values: Tensor, shrinkage: float) -> Tensor:
        projected, factor = variation.residuals(values, own.features), variation.factor(shrinkage)
        # Only the symmetric root leaves the last coordinate in its place.
        projected = product(projected, symmetric_root(factor) if variation.subspace.outside else factor)
        directions = variation.subspace.lift(F.normalize(projected), values, required(own.embeddings))
        return cosines(directions, own.pairs.probes, own.pairs.gallery)

    @cache
    def cost_at(choice: int) -> float:
        scores = torch.cat(
            [part_scores(*each, _SHRINKAGES[choice]) for each in zip(variations, held, coordinates, strict=True)]
        )
        return cllr(*pairs.scored(calibration_of(pairs.scored(scores))(scores)).classes)

    choice = len(_SHRINKAGES) // 2
    for step in (1, -1):
        while 0 <= choice + step < len(_SHRINKAGES) and cost_at(choice + step) < cost_at(choice):
            choice += step
    return _SHRINKAGES[choice]
