"""Listed pairs of images, with their labels and scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class PairList:
    """T pairs of rows of some table.

    Attributes:
        probes, gallery: (T,) the row on each side.
        genuine: (T,) mask of the pairs that show one person.
        scores: (T, K), a column for each of K matchers, which may be none; or (T,) where there can be only one.
    """

    probes: Tensor
    gallery: Tensor
    genuine: Tensor
    scores: Tensor

    def __len__(self) -> int:
        return len(self.probes)

    def __getitem__(self, pairs: Tensor | slice) -> PairList:
        """The ``pairs`` given by a mask, by numbers or by a slice."""
        return PairList(self.probes[pairs], self.gallery[pairs], self.genuine[pairs], self.scores[pairs])

    @property
    def rows(self) -> Tensor:
        """(T, 2) both sides' rows, probe first."""
        return torch.stack([self.probes, self.gallery], 1)

    @property
    def classes(self) -> tuple[Tensor, Tensor]:
        """The genuine pairs' scores, and the impostor pairs'."""
        return self.scores[self.genuine], self.scores[~self.genuine]

    @property
    def weights(self) -> Tensor:
        """(T,) float64 weights that sum to one half in each class."""
        return torch.where(self.genuine, 0.5 / self.genuine.sum().double(), 0.5 / (~self.genuine).sum().double())

    def scored(self, scores: Tensor) -> PairList:
        """The same pairs with other ``scores``."""
        return replace(self, scores=scores)

    def shifted(self, rows: int) -> PairList:
        """The same pairs in a table that has so many more ``rows`` before theirs."""
        return replace(self, probes=self.probes + rows, gallery=self.gallery + rows)

    def among(self, rows: Tensor) -> PairList:
        """The pairs inside the mask ``rows``, numbered as in a table of those rows alone."""
        kept, renumbered = self[rows[self.probes] & rows[self.gallery]], rows.cumsum(0) - 1
        return replace(kept, probes=renumbered[kept.probes], gallery=renumbered[kept.gallery])

    def thinned(self, most: int) -> PairList:
        """At most ``most`` pairs of each class, evenly spaced, with the genuine ones first."""
        kept = []
        for members in (self.genuine.nonzero()[:, 0], (~self.genuine).nonzero()[:, 0]):
            count = min(most, len(members))
            kept.append(members[torch.arange(count) * len(members) // max(count, 1)])
        return self[torch.cat(kept)]

    @staticmethod
    def join(lists: Sequence[PairList]) -> PairList:
        """The pairs of ``lists`` one after another."""
        columns = [(each.probes, each.gallery, each.genuine, each.scores) for each in lists]
        return PairList(*map(torch.cat, zip(*columns, strict=True)))
