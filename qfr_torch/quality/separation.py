"""Quality labels from match scores (Ozay et al. 2009, Section 2)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.numerics.groups import group_means, group_sums
from qfr_torch.numerics.moments import identity

MOST_IMAGES_A_PERSON = 10_000
"""A person's normal equations are a square matrix of this side, which then takes 0.8 GB."""


def snms_quality(scores: Any, subjects: Any) -> Tensor:
    """The quality (N,) of each image from ``scores`` (N, N), probes in rows, and ``subjects`` (N,).

    NaN in ``scores`` is a missing pair. People with under three images get NaN.
    """
    scores = torch.as_tensor(scores)
    names = subjects.cpu() if isinstance(subjects, Tensor) else subjects
    people = torch.from_numpy(np.unique(np.asarray(names), return_inverse=True)[1]).to(scores.device)
    if scores.shape != (len(people), len(people)):
        raise InputError(f"{len(people)} subjects need a square score matrix of that size, not {tuple(scores.shape)}")
    same = people[:, None] == people
    impostor = scores.double().masked_fill(same, torch.nan)
    mean = impostor.nanmean(1)
    deviation = ((impostor - mean[:, None]).square().nansum(1) / (impostor.isfinite().sum(1) - 1)).sqrt()
    first, second = same.triu(1).nonzero(as_tuple=True)
    symmetric = snms(scores[first, second], scores[second, first], first, second, mean, deviation)
    return separate(symmetric, first, second, people).to(scores.dtype if scores.is_floating_point() else torch.float32)


def nms(scores: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """The normalised match score (Eq. 2), given the probe's non-match ``mean`` and ``deviation``."""
    return (scores - mean) / deviation


def snms(forward: Tensor, backward: Tensor, first: Tensor, second: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """The symmetric normalised match score (Eq. 3) of listed pairs, scored with each image as the probe."""
    both = [nms(forward, mean[first], deviation[first]), nms(backward, mean[second], deviation[second])]
    return torch.stack(both).nanmean(0)


def listed_non_match(scores: Tensor, first: Tensor, second: Tensor, images: int) -> tuple[Tensor, Tensor]:
    """Each image's non-match mean and deviation, from listed impostor pairs."""
    rows, scores = torch.cat([first, second]), scores.repeat(2)
    counts = rows.bincount(minlength=images)
    mean = group_sums(scores, rows, images) / counts
    return mean, (group_sums((scores - mean[rows]).square(), rows, images) / (counts - 1)).sqrt()


def dot_product_non_match(vectors: Tensor, people: Tensor) -> tuple[Tensor, Tensor]:
    """The same, exactly, for inner products of ``vectors`` (N, d) with everyone else's: O(N d²) and no N × N matrix."""
    centre = vectors.mean(0)
    centred = vectors - centre
    means, sizes, places = group_means(centred, people)
    others = len(vectors) - sizes[places]
    mean = -torch.linalg.vecdot(vectors, means[places]) * sizes[places] / others
    squares = torch.linalg.vecdot(vectors @ (centred.T @ centred), vectors)
    for members in _people_by_size(people):
        squares[members] -= (vectors[members] @ centred[members].mT).square().sum(-1)
    return mean + vectors @ centre, ((squares - others * mean.square()) / (others - 1)).sqrt()


def separate(match_quality: Tensor, first: Tensor, second: Tensor, people: Tensor) -> Tensor:
    r"""Image qualities :math:`q` (N,) with :math:`(q_k + q_l) / 2 \approx` ``match_quality`` of their pairs (Eq. 4–6).

    People with equally many images are one batched solve of the normal equations. An image gets NaN if it is in no
    pair, or if its person has under three that are.
    """
    known = match_quality.isfinite() & (people[first] == people[second])
    rows, partners = torch.cat([first[known], second[known]]), torch.cat([second[known], first[known]])
    halves = match_quality[known].double().repeat(2) / 2
    targets = group_sums(halves, rows, len(people))
    quality = torch.full_like(targets, torch.nan)
    paired = rows.unique()
    for group in _people_by_size(people[paired]):
        members = paired[group]
        count, size = members.shape
        if size < 3:
            continue
        place = torch.full_like(people, -1)
        place[members.flatten()] = torch.arange(members.numel(), device=people.device)
        inside = place[rows] >= 0
        cells = place[rows[inside]] * size + place[partners[inside]] % size
        links = cells.bincount(minlength=count * size * size).view(count, size, size).double() / 4
        # Missing pairs can cost the system its rank, which CUDA's lstsq does not report. A vanishing penalty on the
        # spread of a person's qualities restores it, and picks the most even of the solutions.
        evenness = 1e-10 * (identity(size, links) - 1 / size)
        normal = links + torch.diag_embed(links.sum(-1)) + evenness
        quality[members] = torch.linalg.lstsq(normal, targets[members][..., None], driver="gels").solution[..., 0]
    return quality


def _people_by_size(people: Tensor) -> list[Tensor]:
    """For each number n of images, the rows (people, n) of everyone who has that many."""
    order = people.argsort(stable=True)
    _, places, sizes = people[order].unique_consecutive(return_inverse=True, return_counts=True)
    if len(sizes) and sizes.max() > MOST_IMAGES_A_PERSON:
        raise InputError(f"separation takes up to {MOST_IMAGES_A_PERSON:,} images a person, not {int(sizes.max()):,}")
    return [order[sizes[places] == size].view(-1, size) for size in sizes.unique().tolist()]
