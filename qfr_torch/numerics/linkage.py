"""Average-linkage clustering, in memory that grows linearly with the number of items."""

import torch
from torch import Tensor

from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.groups import group_sums
from qfr_torch.numerics.product import product
from qfr_torch.numerics.selection import best_columns

_SCORES_AT_ONCE = 2**23


def average_linkage(
    probes: Tensor, entries: Tensor | None, level: float, start: Tensor | None = None, apart: Tensor | None = None
) -> Tensor:
    """A cluster (N,) for each item, numbered from 0, such that no two clusters have a mean score above ``level``.

    The score of two items is the inner product of their vectors, so the mean score of two clusters is that of their
    mean vectors. In each round, two clusters that are each other's best are merged, which is exact: a merger never
    brings a third cluster nearer. A cluster whose best is a larger one joins it too, since a person with thousands of
    images would otherwise take as many rounds.

    Args:
        probes, entries: (N, d) each item's vector on either side of a score. Without ``entries``, ``probes`` is the
            matrix (N, N) of the scores themselves.
        start: (N,) numbers for the clusters to start from. By default each item is alone.
        apart: (N,) mask of the items whose starting clusters must not be merged with each other.
    """
    numbers = torch.arange(len(probes), device=probes.device)
    start = numbers if start is None else start.to(numbers).unique(return_inverse=True)[1]
    # A cluster goes by the number of its first starting cluster, and `roots` says which one each item is in.
    roots, sizes = start, start.bincount(minlength=len(numbers))
    fixed = torch.zeros_like(numbers, dtype=torch.bool)
    if apart is not None:
        fixed[start[apart.to(fixed)]] = True
    best, searching, open_clusters = numbers.clone(), sizes > 0, sizes > 0
    while searching.any():
        rows, columns = searching.nonzero()[:, 0], open_clusters.nonzero()[:, 0]
        scores, best[rows] = _best_partners(probes, entries, roots, rows, columns, fixed)
        open_clusters[rows] = scores > level
        moving = _moving(best, sizes + len(numbers) * fixed, open_clusters)
        if not moving.any() and torch.equal(rows, columns) and open_clusters[rows].all():
            # Rounding, or scores that differ by side, can make the best partners a circle.
            first = rows[scores.argmax()]
            moving[best[first] if fixed[first] else first] = True
            best[best[first]] = first
        roots = best.where(moving, numbers)[roots]
        grown, sizes = sizes, roots.bincount(minlength=len(numbers))
        changed, open_clusters = (sizes != grown) | ~open_clusters, open_clusters & ~moving
        searching = open_clusters & (changed | changed[best])
        searching = searching if searching.any() else open_clusters.clone()
    return roots.unique(return_inverse=True)[1]


def _best_partners(
    probes: Tensor, entries: Tensor | None, roots: Tensor, rows: Tensor, columns: Tensor, fixed: Tensor
) -> tuple[Tensor, Tensor]:
    """For each of the clusters ``rows``, its highest mean score with another of ``columns``, and which that is."""
    sizes = roots.bincount(minlength=len(roots))[:, None]
    left = group_sums(probes, roots, len(roots))[rows].div_(sizes[rows])
    right = None if entries is None else group_sums(entries, roots, len(roots))[columns].div_(sizes[columns])
    own, fixed_columns = torch.searchsorted(columns, rows), fixed[columns].nonzero()[:, 0]
    highest, partners = left.new_empty(len(rows)), torch.empty_like(rows)
    for span in spans(len(rows), max(128, _SCORES_AT_ONCE // len(columns))):
        if right is None:
            scores = (group_sums(left[span].T.contiguous(), roots, len(roots))[columns] / sizes[columns]).T
        else:
            scores = product(left[span], right)
        scores.scatter_(1, own[span, None], -torch.inf)
        scores[fixed[rows[span]].nonzero(), fixed_columns] = -torch.inf
        highest[span], partners[span] = (each[:, 0] for each in best_columns(scores, 1))
    return highest, columns[partners]


def _moving(best: Tensor, weights: Tensor, open_clusters: Tensor) -> Tensor:
    """The mask of the clusters that join their ``best`` in this round. None joins one that is itself moving."""
    numbers = torch.arange(len(best), device=best.device)
    mutual = (weights[best] == weights) & (best[best] == numbers) & (best < numbers)
    moving = open_clusters & open_clusters[best] & ((weights[best] > weights) | mutual)
    return moving & ~moving[best]
