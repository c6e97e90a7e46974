"""The one loop over pairs, which scoring, search and evaluation all use. Memory does not grow with the pairs."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count, groupby

import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.base.progress import progress
from qfr_torch.data.samples import Samples
from qfr_torch.model.encoded import Encoded, Tile
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.scorer import Scorer
from qfr_torch.numerics.blocks import allocate, spans

_PIECE = 2**15
"""So many images of a gallery that is not enrolled are encoded at a time, and 32 times as many on a GPU."""
_BLOCK_WIDTH = 2**15
"""A row of so many scores is long enough to write to a file in one call."""
_PAIRS_AT_ONCE = 2**11
"""The fewest in a tile of a list. Narrow codes allow more, up to 2²⁰ numbers a side."""


def enrolled_pieces(scorer: Scorer, gallery: Samples | Gallery) -> Iterator[tuple[int, Gallery]]:
    """``gallery`` in pieces, each with its first row. Samples may so be larger than memory."""
    size = _PIECE if scorer.like.is_cpu else _PIECE * 32
    if not scorer.can_divide(gallery) or len(gallery) <= size:
        yield 0, scorer.enrol(gallery)
        return
    for rows in progress(spans(len(gallery), size), "scoring"):
        yield rows.start, scorer.enrol(gallery[rows])


def crossed_tiles(
    scorer: Scorer,
    probes: Encoded,
    gallery: Samples | Gallery,
    *,
    clients: bool | None = None,
    triangle: bool = False,
    dense: bool = False,
    processes: Processes = ALONE,
) -> Iterator[Tile]:
    """Every probe against every entry.

    Args:
        clients: As in :meth:`Scorer.prepare_gallery`.
        triangle: Whether to give only the tiles that reach the diagonal or lie above it.
        dense: Whether the scores go straight into one result.
        processes: Those that take the tiles in turn.
    """
    height, width = tile_shape(len(probes), scorer.like, dense)
    if dense and scorer.backend.inner_product and not scorer.like.is_cpu:
        height, width = len(probes), len(gallery)  # A product that is written in place needs no room of its own.
    turns, job = count(), len(probes) * len(gallery)
    for start, enrolled in enrolled_pieces(scorer, gallery):
        prepared, stripes = scorer.prepare_gallery(enrolled, clients, len(probes)), spans(len(probes), height)
        for rows in progress(stripes, "scoring") if len(stripes) > 1 else stripes:
            stripe = scorer.prepare_probes(probes[rows], prepared)
            for span in spans(len(enrolled), width, rows.start if triangle else 0):
                if next(turns) % processes.count == processes.rank:
                    columns = slice(start + span.start, start + span.stop)
                    yield Tile(rows, columns, stripe, prepared.entries[span], crossed=True, job=job)


def listed_tiles(
    scorer: Scorer, probes: Encoded, gallery: Gallery, first: Tensor, second: Tensor, clients: bool | None = False
) -> Iterator[Tile]:
    """The probes ``first`` (T,), each against the entry beside it in ``second`` (T,)."""
    prepared = scorer.prepare_gallery(gallery, clients)
    left, right = scorer.prepare_probes(probes, prepared), prepared.entries
    for span in spans(len(first), max(_PAIRS_AT_ONCE, 2**20 // right.width) * (1 if scorer.like.is_cpu else 64)):
        yield Tile(span, span, left[first[span]], right[second[span]], crossed=False, job=len(first))


def row_by_row_tile(scorer: Scorer, encoded: Encoded, enrolled: Gallery) -> Tile:
    """Each probe against the entry in the same row, as one tile."""
    if len(encoded) != len(enrolled):
        raise InputError(f"pairs need as many probes as gallery entries, not {len(encoded)} and {len(enrolled)}")
    prepared = scorer.prepare_gallery(enrolled, clients=False)
    return Tile(slice(None), slice(None), scorer.prepare_probes(encoded, prepared), prepared.entries, crossed=False)


def score_blocks(scorer: Scorer, probes: Samples, gallery: Samples | Gallery) -> Iterator[tuple[slice, slice, Tensor]]:
    """The rows, columns and scores of runs of tiles side by side. Each block overwrites the one before it."""
    tiles, buffer = crossed_tiles(scorer, scorer.encode(probes, "probe"), gallery), scorer.like.new_empty(0)
    for _, group in groupby(tiles, lambda tile: (tile.rows, tile.columns.start // _BLOCK_WIDTH)):
        run = list(group)
        rows, columns = run[0].rows, slice(run[0].columns.start, run[-1].columns.stop)
        size = (rows.stop - rows.start) * (columns.stop - columns.start)
        buffer = buffer if len(buffer) >= size else allocate((size,), scorer.like)
        block = buffer[:size].view(rows.stop - rows.start, -1)
        for tile in run:
            scorer.compare(tile, out=block[:, tile.columns.start - columns.start : tile.columns.stop - columns.start])
        yield rows, columns, block


def score_matrix(scorer: Scorer, probes: Encoded, gallery: Gallery) -> Tensor:
    """The scores (P, G) of a small job, each as that of a lone pair."""
    scores = scorer.like.new_empty(len(probes), len(gallery))
    for tile in crossed_tiles(scorer, probes, gallery, clients=False):
        scores[tile.rows, tile.columns] = scorer.compare(tile)
    return scores


def score_list(scorer: Scorer, tiles: Iterable[Tile], given: Tensor | None = None) -> Tensor:
    """The scores (T,) of :func:`listed_tiles`, from any black boxes' ``given`` (K, T)."""
    scores = None
    # Small results kept between the tiles' large temporaries would fragment the heap by gigabytes.
    for tile in tiles:
        part = scorer.compare(tile, given)
        scores = part.new_empty(tile.job) if scores is None else scores
        scores[tile.rows] = part
    return scorer.like.new_empty(0) if scores is None else scores


def tile_shape(probes: int, like: Tensor, tall: bool) -> tuple[int, int]:
    """The most probes and entries in a tile, to suit the cache of a CPU or the memory of a GPU.

    ``tall`` tiles multiply fastest, while wider ones suit a search, a triangle and a file.
    """
    area = 2**21 if like.is_cpu else min(2**28, _memory(like.device) // 128)
    height = min(probes, 2 ** (area.bit_length() // 2 + tall))
    return height, min(area // height // 32 * 32, 2**20)


def screened_area(like: Tensor) -> int:
    """The most pairs that a search screens at a time."""
    return 2**25 if like.is_cpu else min(2**30, _memory(like.device) // 32)


@cache
def _memory(device: torch.device) -> int:
    """The bytes of a GPU. A tile takes a thirty-second of them, which leaves room for an eager back end's
    temporaries."""
    return torch.cuda.get_device_properties(device).total_memory
