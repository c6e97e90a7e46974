"""Average-linkage clustering of a matrix of scores."""

from typing import NamedTuple

import torch
from torch import Tensor

from qfr_torch.numerics.groups import group_sums


class Dendrogram(NamedTuple):
    """The earlier item, ``parents`` (N,), whose cluster each item's joined, at a mean score of ``heights``."""

    parents: Tensor
    heights: Tensor

    def cut(self, level: float) -> Tensor:
        """A cluster (N,) for each item, numbered from 0, once all have joined whose mean score is above ``level``."""
        roots = self.parents.where(self.heights > level, torch.arange(len(self.parents), device=self.parents.device))
        while (roots != roots[roots]).any():
            roots = roots[roots]
        return roots.unique(return_inverse=True)[1]


def average_linkage(scores: Tensor, floor: float) -> Dendrogram:
    """Joins clusters down to a mean score of ``floor``. ``scores`` (N, N) are symmetric, and NaN where unknown.

    Joining two clusters that are each other's best never brings a third nearer to them. So each round joins every such
    pair at once, and a cluster with nothing above the floor is finished.
    """
    items = torch.arange(len(scores), device=scores.device)
    tree = Dendrogram(items.clone(), scores.new_full((len(scores),), -torch.inf))
    sums, counts = scores.nan_to_num(0), (~scores.isnan()).to(scores)
    while len(items) > 1:
        best, partners = (sums / counts).nan_to_num_(-torch.inf).fill_diagonal_(-torch.inf).max(1)
        numbers, alive = torch.arange(len(items), device=scores.device), best > floor
        joining = (partners[partners] == numbers) & (partners < numbers) & alive
        if not joining.any():
            break
        tree.parents[items[joining]], tree.heights[items[joining]] = items[partners[joining]], best[joining]
        kept = alive & ~joining
        count = int(kept.sum())
        # Finished clusters are summed into one more row, which is cut off.
        places = (kept.cumsum(0) - 1)[partners.where(joining, numbers)].where(alive, count)
        sums, counts = (
            group_sums(group_sums(each, places, count + 1)[:-1].T.contiguous(), places, count + 1)[:-1]
            for each in (sums, counts)
        )
        items = items[kept]
    return tree
