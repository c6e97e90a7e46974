"""Each probe's best matches, in a whole gallery or among an index's candidates."""

from dataclasses import replace

import torch
from torch import Tensor

from qfr_torch.data.samples import Samples
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.tiling import crossed_tiles, listed_tiles, score_list
from qfr_torch.numerics.screening import candidates, round_vectors
from qfr_torch.numerics.selection import TopK

_FEWEST_PROBES_TO_SCREEN = 32


def best_matches(scorer: Scorer, probes: Encoded, gallery: Samples | Gallery, k: int) -> tuple[Tensor, Tensor]:
    """The exact best ``k``. Where the hardware allows, only the pairs that screening cannot rule out are scored."""
    best = TopK(len(probes), k, scorer.like)
    # A failed probe must not count as one that any pair could improve.
    unbeatable = torch.where(probes.failed, torch.finfo(torch.float16).max, -torch.inf).to(scorer.like)
    screened = scorer.screens and len(probes) >= _FEWEST_PROBES_TO_SCREEN
    rounded = round_vectors(probes.codes["vector"], probes=True) if screened else None
    for tile in crossed_tiles(scorer, probes, gallery, screened=screened):
        found = None
        if rounded is not None and tile.gallery.rounded is not None:
            to_beat = torch.maximum(best.scores[tile.rows, -1], unbeatable[tile.rows])
            found = candidates(rounded[tile.rows], tile.gallery.rounded, to_beat)
        if found is None:
            best.offer_tile(tile.rows, tile.columns.start, scorer.compare(tile).nan_to_num_(-torch.inf))
        else:
            rows, columns = found
            listed = replace(tile, probes=tile.probes[rows], gallery=tile.gallery[columns], crossed=False)
            best.offer_pairs(tile.rows, rows, columns + tile.columns.start, scorer.compare(listed))
    return best.result()


def best_candidates(
    scorer: Scorer, probes: Encoded, gallery: Samples | Gallery, places: Tensor
) -> tuple[Tensor, Tensor]:
    """The entries at ``places`` (P, C), where −1 is none, in the order of their scores."""
    (count, width), places = places.shape, places.sort().values
    places[:, 1:].masked_fill_(places.diff() == 0, -1)
    first, second = torch.arange(count).repeat_interleave(width), places.clamp_min(0).flatten()
    if scorer.can_divide(gallery):
        needed, second = second.unique(return_inverse=True)
        gallery = gallery[needed]
    scores = score_list(scorer, listed_tiles(scorer, probes, scorer.enrol(gallery), first, second, clients=None))
    best = TopK(count, width, scorer.like)
    best.offer(slice(None), scores.view_as(places).where(places >= 0, torch.nan).nan_to_num(-torch.inf), places)
    return best.result()
