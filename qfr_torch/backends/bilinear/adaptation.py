"""Moving a fitted model to another kind of photo, or starting one from a population without labels."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import Context
from qfr_torch.backends.bilinear.encoder import BilinearEncoder
from qfr_torch.backends.bilinear.fallback import middling_calibration
from qfr_torch.backends.bilinear.held_out import leaving_out, project_held_out, with_own
from qfr_torch.backends.bilinear.pooling import as_templates
from qfr_torch.backends.bilinear.projection import IdentityProjection
from qfr_torch.backends.bilinear.terms import with_side
from qfr_torch.backends.bilinear.variation import learn_variations
from qfr_torch.backends.training_data import Images

_LEAST_SHRINKAGE = 0.75
_IMAGES_A_DIMENSION = 4
"""With so many images for each dimension, a sample covariance deserves half of the weight."""
_LARGEST_DRIFT = 1.0
"""In the training data's deviations."""
_POPULATION_WEIGHT = 0.5
"""No genuine pair can show whether whitening helps. Half of it keeps most of any gain, and does no harm."""


def has_drifted(encoder: BilinearEncoder, embeddings: Tensor, features: Tensor) -> bool:
    """Whether any feature or trait of these images is, on average, far from the training images'."""
    inputs, _ = encoder.assess(embeddings, features)
    return bool(inputs.mean(0).abs().max() > _LARGEST_DRIFT)


def reproject(
    encoder: BilinearEncoder, embeddings: Tensor, features: Tensor, people: Tensor, parts: Tensor, ignored: list[int]
) -> tuple[BilinearEncoder, list[BilinearEncoder]]:
    """``encoder`` with the projection of these N images, and copies whose projection leaves out each of ``parts``.

    What an embedding's length and traits say of an image holds from one camera to the next, so the network stays. What
    brightness or size says does not, so it stops reading the features with the numbers ``ignored``.

    Args:
        people: (N,) Where all the images show different people, give them one number: the nuisance and the covariance
            are then taken over them all.
    """
    projections = _projections(
        [deepcopy(encoder.projection) for _ in leaving_out(parts)], embeddings, features, people, parts
    )
    _, descriptions = project_held_out(projections[:-1], embeddings, features, parts)
    encoder = deepcopy(encoder)
    encoder.network.ignore(ignored)
    encoder.assessor.fit_familiarity(with_own(descriptions, projections[-1], embeddings, features))
    return _with_each(encoder, projections)


def of_population(
    context: Context, embeddings: Tensor, features: Tensor, parts: Tensor
) -> tuple[BilinearEncoder, list[BilinearEncoder]]:
    """Like :func:`reproject`, a new encoder of what images of different people teach with no genuine pair.

    That is their mean, their covariance, how their features move them, and which images are familiar. Its score is a
    cosine, on the scale of a middling matcher's ratios.
    """
    encoder, units, as_one = BilinearEncoder(context), F.normalize(embeddings), torch.zeros_like(parts)
    projections = _projections([IdentityProjection() for _ in leaving_out(parts)], embeddings, features, as_one, parts)
    for projection, mask in zip(projections, leaving_out(parts), strict=True):
        projection.fit_trait_axes(units[mask], units[mask], None)
    directions, descriptions = project_held_out(projections[:-1], embeddings, features, parts)
    inputs = encoder.assessor.fit(descriptions, None, descriptions.shape[1] - features.shape[1])
    encoder.assessor.fit_familiarity(with_own(descriptions, projections[-1], embeddings, features))
    few = (values[:: -(-len(values) // 1024)] for values in (directions, units))
    learnt, raw = (middling_calibration(1 - torch.pdist(each).square() / 2) for each in few)
    encoder.network.set_constant(with_side(as_templates(inputs), "probe", False).shape[1], learnt)
    encoder.fallback.fit(units.mean(0), raw)
    encoder.learnt_weight = units.new_tensor(_POPULATION_WEIGHT)
    return _with_each(encoder, projections)


def _projections(
    projections: list[IdentityProjection], embeddings: Tensor, features: Tensor, people: Tensor, parts: Tensor
) -> list[IdentityProjection]:
    """``projections``, fitted without each of the ``parts``, and the last on them all."""
    units, masks = F.normalize(embeddings), leaving_out(parts)
    needed, freedom = _IMAGES_A_DIMENSION * units.shape[1], len(units) - len(people.unique())
    shrinkage = max(_LEAST_SHRINKAGE, needed / (needed + freedom))
    variations = learn_variations(Images(units, features, people), masks)
    for projection, mask, variation in zip(projections, masks, variations, strict=True):
        projection.fit(variation, shrinkage, units[mask], features[mask])
    return projections


def _with_each(
    encoder: BilinearEncoder, projections: list[IdentityProjection]
) -> tuple[BilinearEncoder, list[BilinearEncoder]]:
    copies = [deepcopy(encoder) for _ in projections]
    for copy, projection in zip(copies, projections, strict=True):
        copy.projection = projection
    return copies[-1], copies[:-1]
