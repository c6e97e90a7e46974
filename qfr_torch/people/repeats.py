"""Finding images that say nothing new: copies, frames of one clip, and the surplus of a person with very many."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from qfr_torch.data.trials import permutation
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.groups import connected_sets, group_means
from qfr_torch.numerics.product import listed_products, product

_NEAR, _VERY_NEAR = 0.3, 0.05
"""Shares of the distance between a typical person's less alike photos."""
_MANY, _NEARLY_ALL, _CROWD = 10, 0.8, 6
"""Two good photos of one sitting can be as near as frames. So an image is a frame only if its person has many, nearly
all of them near another; or if a crowd of others is very near it."""
_SAME, _BESIDE = 0.9999, 16
_REACH = 4096
"""A row is compared with so many before it. A person's rows are in order of content, so near copies lie close."""
_LARGEST_SHARE, _FEWEST_KEPT = 0.02, 10
"""No person has more than this share of the genuine pairs, or three even shares, unless with ten images or fewer."""


def first_copies(embeddings: Tensor) -> Tensor:
    """For each of ``embeddings`` (N, d), the first row that is the very same."""
    firsts: dict[int, int] = {}
    rows = enumerate(embeddings.cpu().numpy())
    return torch.tensor([firsts.setdefault(hash(row.tobytes()), number) for number, row in rows]).long()


def same_photos(vectors: Tensor) -> Tensor:
    """For each of the unit ``vectors`` (N, d), the first row that differs only as two runs of a network do.

    Such rows lie side by side along any direction, so each is compared with a few others only.
    """
    direction = torch.randn(vectors.shape[1], generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    order, links = (vectors.float().cpu() @ direction).argsort(stable=True), [torch.empty(2, 0, dtype=torch.long)]
    for step in range(1, min(_BESIDE, len(vectors))):
        pairs = torch.stack([order[:-step], order[step:]])
        links.append(pairs[:, listed_products(vectors, vectors, *pairs).cpu() > _SAME])
    return connected_sets(torch.cat(links, 1), len(vectors))


def first_frames(media: np.ndarray, people: Tensor) -> Tensor:
    """For each row, the first of its person that has the same of ``media`` (N,). A blank one stands alone."""
    keys = np.unique(media, return_inverse=True)[1] * (int(people.max()) + 1) + people.numpy()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return torch.from_numpy(np.where(media == "", np.arange(len(media)), firsts[places]))


def near_copies(vectors: Tensor, people: Tensor) -> Tensor:
    """For each of the unit ``vectors`` (N, d), an earlier row that is a frame of the same clip, or else itself.

    Nearness is relative to how far a person's photos usually lie apart, so that it suits any matcher. The rows are in
    order of their ``people`` (N,).
    """
    nearest = torch.arange(len(people))
    distances, crowded, farthest = torch.full((3, len(people)), torch.inf)
    for rows, start, cosines in _earlier_mates(vectors, people):
        best, places = cosines.nan_to_num(-torch.inf).topk(min(_CROWD, cosines.shape[1]))
        nearest[rows], distances[rows], crowded[rows] = places[:, 0] + start, 1 - best[:, 0], 1 - best[:, -1]
        farthest[rows] = 1 - cosines.nanquantile(0.25, 1)
    typical = farthest[torch.cat([people.diff() != 0, torch.ones(1, dtype=torch.bool)])].nanmedian()
    near = distances < _NEAR * typical
    shares, sizes, places = group_means(near.float(), people)
    filmed = ((shares >= _NEARLY_ALL) & (sizes >= _MANY))[places]
    return nearest.where((near & filmed) | (crowded < _VERY_NEAR * typical), torch.arange(len(people)))


def surplus(people: Tensor) -> Tensor:
    """The mask (N,) of randomly drawn rows without which no person outweighs the others."""
    sizes = people.bincount()
    repeated = sizes[sizes > 1].double()
    share, most = max(_LARGEST_SHARE, 3 / max(len(repeated), 1)), int(sizes.max())
    while most > _FEWEST_KEPT:
        kept = repeated.clamp_max(most)
        if (fair := int(0.5 + (0.25 + share * float(kept @ (kept - 1))) ** 0.5)) >= most:
            break
        most = max(fair, _FEWEST_KEPT)
    shuffled = permutation(len(people), 0)
    order = shuffled[people[shuffled].argsort(stable=True)]
    return order.argsort() - (sizes.cumsum(0) - sizes)[people] >= most


def _earlier_mates(vectors: Tensor, people: Tensor) -> Iterator[tuple[slice, int, Tensor]]:
    """Blocks of rows, the first column, and their cosines with earlier rows of the same person; NaN for any other."""
    numbers = torch.arange(len(people))
    for rows in spans(len(people), 128):
        start = max(int(torch.searchsorted(people, people[rows.start])), rows.start - _REACH)
        columns = slice(start, rows.stop)
        mates = (people[rows, None] == people[columns]) & (numbers[rows, None] > numbers[columns])
        yield rows, start, product(vectors[rows], vectors[columns]).cpu().where(mates, torch.nan)


def earlier_cosines(vectors: Tensor, people: Tensor) -> Tensor:
    """Each of the unit ``vectors``' (N, d) best cosine with an earlier row of its person, or −∞. Rows are by person."""
    return torch.cat([cosines.nan_to_num(-torch.inf).amax(1) for _, _, cosines in _earlier_mates(vectors, people)])
