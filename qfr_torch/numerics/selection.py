"""Keeping each probe's best k scores as tiles go by."""

import torch
from torch import Tensor


def best_columns(tile: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The ``k`` highest values in each row of ``tile``, in any order, and their columns."""
    # The best k lie in the k groups with the highest maxima, and a maximum is far cheaper than a selection.
    size = next((size for size in (128, 32) if tile.shape[1] >= size * size * k // 4), 0)
    if not size:
        return tile.topk(min(k, tile.shape[1]), sorted=False)
    groups, ragged = divmod(tile.shape[1], size)
    _, leaders = best_columns(tile[:, : groups * size].unflatten(1, (size, groups)).amax(1), k)
    members = (leaders[:, :, None] + torch.arange(0, groups * size, groups, device=tile.device)).flatten(1)
    if ragged:
        members = torch.cat(
            [members, torch.arange(groups * size, tile.shape[1], device=tile.device).expand(len(tile), -1)], 1
        )
    scores, places = tile.gather(1, members).topk(k, sorted=False)
    return scores, members.gather(1, places)


class TopK:
    """The ``k`` best ``scores`` and their ``indices`` so far, best first; an empty place holds −∞ and −1."""

    def __init__(self, probes: int, k: int, like: Tensor) -> None:
        self.k = k
        self.scores = like.new_full((probes, k), -torch.inf)
        self.indices = like.new_full((probes, k), -1, dtype=torch.long)

    def offer_tile(self, rows: slice, first_column: int, tile: Tensor) -> None:
        """Takes in a tile that holds no NaN. No shape depends on the data, so a GPU never waits for the host."""
        scores, columns = best_columns(tile, self.k)
        self.offer(rows, scores, columns + first_column)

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
