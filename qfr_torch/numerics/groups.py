"""Sums and means of rows by group, such as by person or by template."""

from typing import NamedTuple

import torch
from torch import Tensor


class GroupMeans(NamedTuple):
    """The ``means`` (M, ...) and ``sizes`` (M,) of M groups, and each row's place among them, ``places`` (N,)."""

    means: Tensor
    sizes: Tensor
    places: Tensor


def group_sums(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The sums (count, ...) of ``values`` (N, ...), whose ``groups`` (N,) are numbers below ``count``."""
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, groups, values)


def group_means(values: Tensor, groups: Tensor) -> GroupMeans:
    """The means of ``values`` (N, ...) for each distinct number in ``groups`` (N,), in ascending order."""
    _, places, sizes = groups.unique(return_inverse=True, return_counts=True)
    return GroupMeans(group_sums(values, places, len(sizes)) / sizes.view(-1, *[1] * (values.ndim - 1)), sizes, places)


def group_shares(weights: Tensor, groups: Tensor, count: int) -> Tensor:
    """Each row's share of its group's ``weights`` (N, ...), or 0 if the whole group has none.

    The :func:`group_sums` of values times their shares are their weighted means.
    """
    return weights / group_sums(weights, groups, count).clamp_min(1e-12)[groups]


def places_in_groups(groups: Tensor) -> Tensor:
    """How many earlier rows (N,) have the same number in ``groups`` (N,)."""
    ordered, order = groups.sort(stable=True)
    return (torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered))[order.argsort()]


def connected_sets(ends: Tensor, count: int) -> Tensor:
    """For each of ``count`` items, the lowest that the links ``ends`` (2, T) connect it with."""
    sets = torch.arange(count)
    while (sets[ends[0]] != sets[ends[1]]).any():
        sets = sets.scatter_reduce(0, sets[ends].flatten(), sets[ends].flip(0).flatten(), "amin")
        while (sets != sets[sets]).any():
            sets = sets[sets]
    return sets
