"""Each probe's best matches, in a whole gallery or among an index's candidates."""

import torch
from torch import Tensor

from qfr_torch.data.samples import Samples
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery, entries_of
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.tiling import crossed_tiles, enrolled_pieces, listed_tiles, score_list, screened_area
from qfr_torch.numerics.blocks import spans, take_rows
from qfr_torch.numerics.screening import candidates, packed, round_vectors, screening_type
from qfr_torch.numerics.selection import TopK

_WORTH_SCREENING, _WORTH_ROUNDING = 2**14, 128
"""So many entries repay screening, and on a CPU so many probes repay rounding a gallery for one search alone."""
_MOST_SCREENED = 2**20
_SPARE = 22
"""Twice k and so many more entries are scored exactly. With fewer, proofs begin to fail."""


def best_matches(scorer: Scorer, probes: Encoded, gallery: Samples | Gallery, k: int) -> tuple[Tensor, Tensor]:
    """The exact best ``k``. Where the hardware allows, only the pairs that screening cannot rule out are scored."""
    best = TopK(len(probes), k, scorer.like)
    lasting = isinstance(gallery, Gallery) or (scorer.like.is_cpu and len(probes) >= _WORTH_ROUNDING)
    kind = screening_for(scorer, len(probes), len(entries_of(gallery)) // max(1, k // 50))
    if kind is None or not lasting:
        return _by_every_score(scorer, probes, gallery, best).result()
    ceilings = [_screen(scorer, probes, piece, start, kind, best) for start, piece in enrolled_pieces(scorer, gallery)]
    proven = (torch.stack(ceilings).amax(0) < best.scores[:, -1]) | probes.failed
    if len(unproven := (~proven).nonzero()[:, 0]):
        again = _by_every_score(scorer, probes[unproven], gallery, TopK(len(unproven), k, scorer.like))
        best.scores[unproven], best.indices[unproven] = again.scores, again.indices
    best.scores.masked_fill_(probes.failed[:, None], -torch.inf)
    return best.result()


def screening_for(scorer: Scorer, probes: int, entries: int) -> torch.dtype | None:
    """The type in which so many ``probes`` should screen so many ``entries``, if they should."""
    return screening_type(scorer.like, probes) if entries >= _WORTH_SCREENING and scorer.backend.inner_product else None


def rounded_gallery(scorer: Scorer, gallery: Gallery, kind: torch.dtype) -> list[Tensor]:
    """The pieces by which a search screens ``gallery``, which remembers them."""
    if (key := (kind, scorer.like.device)) not in gallery.rounded:
        vectors = scorer.prepare_gallery(gallery).entries.backend["vector"]
        failed = gallery.encoded.failed.to(scorer.like.device)
        pieces = spans(len(gallery), _MOST_SCREENED // (4 if vectors.is_cpu else 1))
        gallery.rounded[key] = [packed(round_vectors(vectors[rows], kind, failed[rows])) for rows in pieces]
    return gallery.rounded[key]


def _by_every_score(scorer: Scorer, probes: Encoded, gallery: Samples | Gallery, best: TopK) -> TopK:
    for tile in crossed_tiles(scorer, probes, gallery):
        scores = scorer.compare(tile)
        sound = scorer.backend.inner_product and tile.probes.failed is None and tile.gallery.failed is None
        best.offer_tile(tile.rows, tile.columns.start, scores if sound else scores.nan_to_num_(-torch.inf))
    return best


def _screen(scorer: Scorer, probes: Encoded, gallery: Gallery, start: int, kind: torch.dtype, best: TopK) -> Tensor:
    """Offers ``best`` the likeliest entries, whose places count from ``start``. Returns a ceiling (P,) on the rest."""
    entries, vectors, count = scorer.prepare_gallery(gallery).entries, probes.codes["vector"], 2 * best.k + _SPARE
    coarse, ceilings, first = round_vectors(vectors, kind), [], 0
    for piece in rounded_gallery(scorer, gallery, kind):
        for rows in spans(
            len(vectors), max(1, screened_area(scorer.like) // max(len(piece), 2 * count * piece.shape[1]))
        ):
            found, rest = candidates(coarse[rows], piece, count)
            places = found.add_(first).clamp_max(len(gallery) - 1)
            exact = take_rows(entries.backend["vector"], places.flatten()).unflatten(0, places.shape)
            absent = found != places if entries.failed is None else (found != places) | entries.failed[places]
            best.offer(
                rows, torch.linalg.vecdot(exact, vectors[rows, None]).masked_fill_(absent, -torch.inf), places + start
            )
            ceilings.append(rest)
        first += len(piece)
    return torch.cat(ceilings).view(-1, len(vectors)).amax(0)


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
