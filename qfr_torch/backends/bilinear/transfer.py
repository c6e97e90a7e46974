"""Moving a fitted model to another kind of photo, and guessing who is who there."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.bilinear.backend import Bilinear
from qfr_torch.backends.bilinear.held_out import leaving_out, project_held_out
from qfr_torch.backends.bilinear.projection import Variation
from qfr_torch.codes import SIDES
from qfr_torch.moments import group_means
from qfr_torch.scoring.product import product

_LEAST_SHRINKAGE = 0.75
_IMAGES_A_DIMENSION = 4
_LARGEST_DRIFT = 1.0
"""In the training data's deviations."""
_LINK = 3.0
"""The mean log-likelihood ratio down to which clusters join. A few mistakes do a projection little harm."""
_MANY_IMAGES = 5


def has_drifted(model: Bilinear, embeddings: Tensor, features: Tensor) -> bool:
    """Whether any feature or trait of these images is, on average, far from the training images'."""
    inputs, _ = model.assessor(model.describe(embeddings, features))
    return bool(inputs.mean(0).abs().max() > _LARGEST_DRIFT)


def transfer(
    model: Bilinear, embeddings: Tensor, features: Tensor, people: Tensor, parts: Tensor, local: list[int]
) -> tuple[Bilinear, list[Bilinear]]:
    """``model`` with the projection of these N images, and copies whose projection leaves out each of their ``parts``.

    What an embedding's length and traits say of an image holds from one camera to the next, so the network stays. What
    brightness or size says does not, so it ignores the features with the numbers ``local``.

    Args:
        people: (N,) Where all the images show different people, give them one number: the nuisance and the covariance
            are then taken over them all.
    """
    units, masks = F.normalize(embeddings), leaving_out(parts)
    needed, freedom = _IMAGES_A_DIMENSION * units.shape[1], len(units) - len(people.unique())
    shrinkage = max(_LEAST_SHRINKAGE, needed / (needed + freedom))
    copies = [deepcopy(model) for _ in masks]
    for copy, mask in zip(copies, masks, strict=True):
        images = units[mask], features[mask]
        copy.projection.fit(Variation.of(*images, people[mask]), shrinkage, *images)
        copy.network.ignore(local)
    _, descriptions = project_held_out([copy.projection for copy in copies[:-1]], embeddings, features, parts)
    for copy in copies:
        copy.assessor.fit_familiarity(descriptions)
    return copies[-1], copies[:-1]


def guess_people(model: Bilinear, embeddings: Tensor, features: Tensor, parts: Tensor, local: list[int]) -> Tensor:
    """The ``people`` (N,) for :func:`transfer`, of images that have no labels.

    Where people have many images each, statistics over all the images would take away some of what tells them apart, so
    they are clustered. Elsewhere those statistics serve better than the few or small clusters that can be found.
    """
    as_one = torch.zeros(len(embeddings), dtype=torch.long)
    draft, _ = transfer(model, embeddings, features, as_one, parts, local)
    probes, gallery = (draft.encode(embeddings, features, side)["vector"] for side in SIDES)
    clusters = cluster(probes, gallery, _LINK)
    sizes, needed = clusters.bincount(), _IMAGES_A_DIMENSION * embeddings.shape[1]
    return clusters if sizes[clusters].median() >= _MANY_IMAGES and (sizes - 1).sum() >= needed else as_one


def cluster(probes: Tensor, gallery: Tensor, threshold: float) -> Tensor:
    """A cluster (N,) for each image, by average linkage of their vectors' scores down to ``threshold``.

    The mean score of two clusters is the score of their mean vectors, and joining two that are each other's best never
    brings a third nearer. So each round is one product, and joins every such pair at once.
    """
    clusters = torch.arange(len(probes))
    while True:
        first, second = group_means(probes, clusters)[0], group_means(gallery, clusters)[0]
        scores = product(first, second)
        best, partners = (scores + scores.T).fill_diagonal_(-torch.inf).max(1)
        numbers = torch.arange(len(best))
        joined = (partners[partners] == numbers) & (best > 2 * threshold)
        if not joined.any():
            return clusters
        clusters = numbers.minimum(partners).where(joined, numbers).unique(return_inverse=True)[1][clusters]
