"""Average-linkage clustering of a score that is an inner product."""

import torch
from torch import Tensor

from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.product import product


def average_linkage(probes: Tensor, gallery: Tensor, threshold: float) -> Tensor:
    """A cluster (N,) for each of N items with vectors (N, d) for both sides, joined down to a mean of ``threshold``.

    The mean score of two clusters is the score of their mean vectors, and joining two that are each other's best never
    brings a third nearer. So each round is one product, and joins every such pair at once.
    """
    clusters = torch.arange(len(probes))
    while True:
        first, second = group_means(probes, clusters).means, group_means(gallery, clusters).means
        scores = product(first, second)
        best, partners = (scores + scores.T).fill_diagonal_(-torch.inf).max(1)
        numbers = torch.arange(len(best))
        joined = (partners[partners] == numbers) & (best > 2 * threshold)
        if not joined.any():
            return clusters
        clusters = numbers.minimum(partners).where(joined, numbers).unique(return_inverse=True)[1][clusters]
