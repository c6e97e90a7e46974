"""Moving a fitted model to another kind of photo, and guessing who is who there."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.bilinear.encoder import BilinearEncoder
from qfr_torch.backends.bilinear.held_out import leaving_out, project_held_out
from qfr_torch.backends.bilinear.variation import learn_variations
from qfr_torch.backends.training_data import Images
from qfr_torch.numerics.codes import SIDES
from qfr_torch.numerics.linkage import average_linkage
from qfr_torch.numerics.product import product

_LEAST_SHRINKAGE = 0.75
_IMAGES_A_DIMENSION = 4
"""With so many images for each dimension, a sample covariance deserves half of the weight."""
_LARGEST_DRIFT = 1.0
"""In the training data's deviations."""
_LINK = 3.0
"""The mean log-likelihood ratio down to which clusters join. A few mistakes do a projection little harm."""
_MANY_IMAGES = 5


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
    units, masks = F.normalize(embeddings), leaving_out(parts)
    needed, freedom = _IMAGES_A_DIMENSION * units.shape[1], len(units) - len(people.unique())
    shrinkage = max(_LEAST_SHRINKAGE, needed / (needed + freedom))
    copies = [deepcopy(encoder) for _ in masks]
    for copy, mask, variation in zip(
        copies, masks, learn_variations(Images(units, features, people), masks), strict=True
    ):
        copy.projection.fit(variation, shrinkage, units[mask], features[mask])
        copy.network.ignore(ignored)
    _, descriptions = project_held_out([copy.projection for copy in copies[:-1]], embeddings, features, parts)
    for copy in copies:
        copy.assessor.fit_familiarity(descriptions)
    return copies[-1], copies[:-1]


def guess_people(
    encoder: BilinearEncoder, embeddings: Tensor, features: Tensor, parts: Tensor, ignored: list[int]
) -> Tensor:
    """The ``people`` (N,) for :func:`reproject`, of images that have no labels.

    Where people have many images each, statistics over all the images would take away some of what tells them apart, so
    they are clustered. Elsewhere those statistics serve better than the few or small clusters that can be found.
    """
    as_one = torch.zeros(len(embeddings), dtype=torch.long)
    draft, _ = reproject(encoder, embeddings, features, as_one, parts, ignored)
    probes, gallery = (draft(embeddings, features, side)[0]["vector"] for side in SIDES)
    scores = product(probes, gallery)
    clusters = average_linkage(scores.add(scores.T).div_(2), _LINK).cut(_LINK)
    sizes, needed = clusters.bincount(), _IMAGES_A_DIMENSION * embeddings.shape[1]
    return clusters if sizes[clusters].median() >= _MANY_IMAGES and (sizes - 1).sum() >= needed else as_one
