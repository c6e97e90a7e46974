"""Each probe's best matches, in a whole gallery or among an index's candidates."""

from dataclasses import replace

import torch
from torch import Tensor

from qfr_torch.codes import Codes, take
from qfr_torch.gallery import Gallery
from qfr_torch.pipeline import Tile
from qfr_torch.samples import Samples
from qfr_torch.scoring.screening import candidates, round_vectors
from qfr_torch.scoring.selection import Best
from qfr_torch.tiling import TiledPipeline, without_bulk

_FEWEST_PROBES_TO_SCREEN = 32


def best_matches(model: TiledPipeline, probes: Codes, gallery: Samples | Gallery, k: int) -> tuple[Tensor, Tensor]:
    """The exact best ``k``. Where the hardware allows, only the pairs that screening cannot rule out are scored."""
    best = Best(len(probes["failed"]), k, model.like)
    # A failed probe must not count as one that any pair could improve.
    unbeatable = torch.where(probes["failed"], torch.finfo(torch.float16).max, -torch.inf)
    screened = model.screens and len(unbeatable) >= _FEWEST_PROBES_TO_SCREEN
    if screened:
        probes = probes | {"rounded": round_vectors(probes["vector"], probes=True)}
    for tile in model.tiles(probes, gallery, screened=screened):
        found = None
        if screened and "rounded" in tile.gallery[0]:
            to_beat = torch.maximum(best.scores[tile.rows, -1], unbeatable[tile.rows])
            found = candidates(tile.probes[0]["rounded"], tile.gallery[0]["rounded"], to_beat)
        if found is None:
            best.offer_tile(tile.rows, tile.columns.start, model.compare(tile).nan_to_num_(-torch.inf))
        else:
            best.offer_pairs(tile.rows, found[0], found[1] + tile.columns.start, model.compare(_listed(tile, *found)))
    return best.result()


def best_candidates(
    model: TiledPipeline, probes: Codes, gallery: Samples | Gallery, places: Tensor
) -> tuple[Tensor, Tensor]:
    """The entries at ``places`` (P, C), where −1 is none, in the order of their scores."""
    (count, width), places = places.shape, places.sort().values
    places[:, 1:].masked_fill_(places.diff() == 0, -1)
    first, second = torch.arange(count).repeat_interleave(width), places.clamp_min(0).flatten()
    if isinstance(gallery, Samples) and gallery.templates is None and not model.whole_gallery:
        needed, second = second.unique(return_inverse=True)
        gallery = gallery[needed]
    scores = model.score_listed(model.listed(probes, model.gallery_of(gallery), first, second, clients=None))
    best = Best(count, width, model.like)
    best.offer(slice(None), scores.view_as(places).where(places >= 0, torch.nan).nan_to_num(-torch.inf), places)
    return best.result()


def _listed(tile: Tile, rows: Tensor, columns: Tensor) -> Tile:
    probes, gallery = (
        [take(without_bulk(stack[0]), places)] for stack, places in ((tile.probes, rows), (tile.gallery, columns))
    )
    return replace(tile, probes=probes, gallery=gallery, crossed=False)
