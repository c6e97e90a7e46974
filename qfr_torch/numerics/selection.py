"""Keeping each probe's best k scores as tiles go by."""

import torch
from torch import Tensor

GROUP = 32
"""Columns are first reduced to the maximum of each group of so many."""


class TopK:
    """The ``k`` best ``scores`` and their ``indices`` so far, best first; an empty place holds −∞ and −1."""

    def __init__(self, probes: int, k: int, like: Tensor) -> None:
        self.k = k
        self.scores = like.new_full((probes, k), -torch.inf)
        self.indices = like.new_full((probes, k), -1, dtype=torch.long)

    def offer_tile(self, rows: slice, first_column: int, tile: Tensor) -> None:
        """Takes in a tile that holds no NaN. No shape depends on the data, so a GPU never waits for the host."""
        groups, ragged = divmod(tile.shape[1], GROUP)
        if ragged or groups < 4 * self.k:
            scores, columns = tile.topk(min(self.k, tile.shape[1]), sorted=False)
        else:
            # The best k lie in the k groups with the highest maxima, and a maximum is far cheaper than a selection.
            leaders = tile.view(-1, GROUP, groups).amax(1).topk(self.k, sorted=False).indices
            members = (leaders[:, :, None] + groups * torch.arange(GROUP, device=tile.device)).flatten(1)
            scores, places = tile.gather(1, members).topk(self.k, sorted=False)
            columns = members.gather(1, places)
        self.offer(rows, scores, columns + first_column)

    def offer_pairs(self, rows: slice, probes: Tensor, indices: Tensor, scores: Tensor) -> None:
        """Takes in listed pairs, whose ``probes`` ascend and count from the first of ``rows``."""
        better = scores > self.scores[rows][probes, -1]
        probes, indices, scores = probes[better], indices[better], scores[better]
        if len(probes):
            places = torch.arange(len(probes), device=probes.device) - torch.searchsorted(probes, probes)
            block = TopK(rows.stop - rows.start, int(places.max()) + 1, scores)
            block.scores[probes, places], block.indices[probes, places] = scores, indices
            self.offer(rows, block.scores, block.indices)

    def offer(self, rows: slice, scores: Tensor, indices: Tensor) -> None:
        """Takes in the same number of candidates for each of ``rows``."""
        self.scores[rows], places = torch.cat([self.scores[rows], scores.to(self.scores)], 1).topk(self.k)
        self.indices[rows] = torch.cat([self.indices[rows], indices], 1).gather(1, places)

    def result(self) -> tuple[Tensor, Tensor]:
        """The scores and indices, with ties in the gallery's order, and NaN and −1 where nothing could be matched."""
        indices, order = self.indices.sort()
        scores, order = self.scores.gather(1, order).sort(descending=True, stable=True)
        empty = scores == -torch.inf
        return scores.masked_fill(empty, torch.nan), indices.gather(1, order).masked_fill(empty, -1)
