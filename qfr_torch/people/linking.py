"""Average linkage among each cluster's nearest neighbours, in memory that grows linearly with the images.

Where a score is an inner product, the mean score between two clusters is that of their mean vectors. So a search finds
the pairs that might join, and each of those is then scored exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.search import best_matches
from qfr_torch.numerics.groups import group_sums
from qfr_torch.numerics.product import listed_products

_NEIGHBOURS = 20
"""A cluster that has grown searches again, so more would only save rounds."""

Level = Callable[[Tensor, Tensor], Tensor]
"""The mean score at which two clusters join, from their sizes."""


@dataclass(frozen=True)
class Constraints:
    """What is known of N images beforehand.

    Attributes:
        people: (N,) a number for the person, or −1 if unknown. A known person's images start as one cluster, which
            joins no other known person's.
        doubted: (N,) mask of the images that may join a cluster, but not start one.
        apart: (2, A) pairs of images that are two people.
    """

    people: Tensor
    doubted: Tensor
    apart: Tensor


class Linkage:
    """Clusters of N images, from their vectors (N, d) as ``probes`` and as gallery ``entries``.

    A cluster goes by the number of one of its images, whose rows hold its sums.

    Attributes:
        roots: (N,) each image's cluster.
        barred: (N,) mask of the doubted images that would have joined another such.
    """

    def __init__(self, scorer: Scorer, probes: Tensor, entries: Tensor, level: Level, known: Constraints) -> None:
        self._scorer, self._level, self._known = scorer, level, known
        self._sums, self._sizes = (probes.clone(), entries.clone()), torch.ones(len(probes))
        self.roots, self.barred = torch.arange(len(probes)), torch.zeros_like(known.doubted)
        labelled = (known.people >= 0).nonzero()[:, 0]
        _, firsts, places = np.unique(known.people[labelled], return_index=True, return_inverse=True)
        others = labelled != labelled[firsts[places]]
        self._join(labelled[others], labelled[firsts[places]][others])

    def run(self) -> None:
        """Joins clusters until none reaches its level with any of its neighbours."""
        grown = self._sizes > 0
        pairs, scores = torch.empty(2, 0, dtype=torch.long), torch.empty(0)
        while grown.any():
            pairs, before = torch.cat([pairs, self._neighbours(grown.nonzero()[:, 0])], 1), self._sizes.clone()
            pairs, scores = self._scored(pairs)
            while (moves := self._moves(pairs, scores)).shape[1]:
                self._join(*moves)
                stale = torch.zeros_like(grown).index_fill_(0, moves.flatten(), True)[pairs].any(0)
                fresh, rescored = self._scored(pairs[:, stale])
                pairs, scores = torch.cat([pairs[:, ~stale], fresh], 1), torch.cat([scores[~stale], rescored])
            grown = self._sizes > before

    def _neighbours(self, clusters: Tensor) -> Tensor:
        """Pairs (2, E) of each of ``clusters`` and the best few of them all."""
        alive = (self._sizes > 0).nonzero()[:, 0]
        probes, entries = (self._means(sums, rows) for sums, rows in zip(self._sums, (clusters, alive), strict=True))
        gallery = Gallery(entries, np.zeros(len(alive), dtype=str), None)
        scores, places = (
            each.cpu() for each in best_matches(self._scorer, probes, gallery, min(_NEIGHBOURS, len(alive)))
        )
        lowest = self._level(*torch.full((2, 1), float(len(self.roots))))
        return torch.stack([clusters[:, None].expand_as(places), alive[places]])[:, scores > lowest]

    def _means(self, sums: Tensor, clusters: Tensor) -> Encoded:
        means = sums[clusters].div_(self._sizes[clusters, None].to(sums))
        return Encoded({"vector": means}, means.new_zeros(len(means), dtype=torch.bool), means.new_ones(len(means)))

    def _keys(self, pairs: Tensor) -> Tensor:
        """One number for the two clusters that each of ``pairs`` (2, E) of images is in, whichever comes first."""
        first, second = self.roots[pairs].aminmax(dim=0)
        return first * len(self.roots) + second

    def _scored(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct pairs of clusters among ``pairs`` that may be one person, and their mean scores."""
        keys = self._keys(pairs).unique()
        keys = keys[~torch.isin(keys, self._keys(self._known.apart))]
        pairs = torch.stack([keys // len(self.roots), keys % len(self.roots)])
        pairs = pairs[:, (pairs[0] != pairs[1]) & (self._known.people[pairs] < 0).any(0)]
        return pairs, listed_products(*self._sums, *pairs).cpu() / self._sizes[pairs].prod(0)

    def _moves(self, pairs: Tensor, scores: Tensor) -> Tensor:
        """The clusters that join another in this round, above those that they join (2, M).

        Two that are each other's best join, as in plain average linkage. So does any whose best is a larger one, since
        a person with thousands of images would otherwise take as many rounds.
        """
        numbers, known = torch.arange(len(self.roots)), self._known
        passing = scores > self._level(*self._sizes[pairs])
        doubtful = (known.doubted & (known.people < 0))[pairs].all(0)
        self.barred[pairs[:, passing & doubtful]] = True
        pairs, scores = pairs[:, passing & ~doubtful], scores[passing & ~doubtful].repeat(2)
        own, other = torch.cat([pairs, pairs.flip(0)], 1)
        highest = scores.new_zeros(len(numbers)).scatter_reduce_(0, own, scores, "amax", include_self=False)
        top = scores == highest[own]
        best = numbers.scatter_reduce(0, own[top], other[top], "amin", include_self=False)
        weight = self._sizes - 0.5 * known.doubted + len(numbers) * (known.people >= 0)
        moving = (weight[best] > weight) | ((weight[best] == weight) & (best[best] == numbers) & (best < numbers))
        moving &= ~moving[best]
        # Two that must stay apart may have chosen the same cluster. The one with the lower score waits.
        first, second = self.roots[known.apart]
        clash = moving[first] & moving[second] & (best[first] == best[second])
        weaker = (highest[first] < highest[second]) | ((highest[first] == highest[second]) & (first > second))
        moving[first.where(weaker, second)[clash]] = False
        return torch.stack([numbers, best])[:, moving]

    def _join(self, moving: Tensor, targets: Tensor) -> None:
        for sums in self._sums:
            sums.index_add_(0, targets.to(sums.device), sums[moving])
        self.roots = torch.arange(len(self.roots)).index_put_((moving,), targets)[self.roots]
        self._sizes = group_sums(torch.ones(len(self.roots)), self.roots, len(self.roots))
