"""The one loop over pairs, which scoring, search and evaluation all use."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from qfr_torch.codes import Codes, Side, spans, take
from qfr_torch.errors import InputError, require_kind, some
from qfr_torch.gallery import Gallery
from qfr_torch.pipeline import Pipeline, Stack, Tile, without_needless_mask
from qfr_torch.progress import progress
from qfr_torch.samples import Samples
from qfr_torch.scoring.screening import can_screen, round_vectors
from qfr_torch.templates import template_rows

_PIECE = 2**15
_PAIRS_AT_ONCE = 2**11
_WORTH_SCREENING = 2**14
_FEWEST_CLIENTS = 10
"""Fewer rivals give a gradient that strangers lie along too, and many times the false matches."""


class TiledPipeline(Pipeline):
    """A pipeline that cuts any job into tiles, so that memory does not grow with the number of pairs.

    Attributes:
        tile_shape: The most probes and entries in a tile. By default it suits the cache, or the GPU's free memory.
        identity: A hash of the fitted model, which its galleries carry.
    """

    tile_shape: tuple[int, int] | None = None
    identity: str = ""

    def admit(self, samples: Samples, side: Side) -> Codes:
        """:meth:`encode` for a user's samples, naming the failures to acquire in a warning."""
        require_kind(f"the {side} side", samples, Samples)
        codes = self.encode(samples, side)
        if codes["failed"].any():
            names = template_rows(samples).names[codes["failed"].cpu().numpy()]
            warnings.warn(f"no face, or a NaN, infinite or zero embedding, so no score for {some(names)}", stacklevel=4)
        return codes

    def gallery_of(self, gallery: Samples | Gallery) -> Gallery:
        """``gallery``, encoded by this model."""
        if not isinstance(gallery, Gallery):
            codes, rows = self.admit(gallery, "gallery"), template_rows(gallery)
            return Gallery(codes, rows.names, rows.subjects, self.identity)
        if gallery.model != self.identity:
            raise InputError("this gallery was enrolled by another model; enrol its samples again")
        if not len(gallery):
            raise InputError("the gallery is empty")
        return gallery

    def prepared(self, gallery: Gallery, clients: bool | None = None, screened: bool = False) -> tuple[Stack, Stack]:
        """:meth:`prepare`, done once for each gallery. By default ten different people or more are clients."""
        key = (clients, self.like.device, self.like.dtype)
        if key not in gallery.prepared:
            if clients is None:
                clients = self.whole_gallery and len(np.unique(gallery.people)) == len(gallery) >= _FEWEST_CLIENTS
            codes = {
                name: code.to(self.like if code.is_floating_point() else self.like.device)
                for name, code in gallery.codes.items()
            }
            gallery.prepared[key] = self.prepare(codes, clients, gallery.subjects)
        entries, contexts = gallery.prepared[key]
        if screened and len(gallery) >= _WORTH_SCREENING and self.screens and "rounded" not in entries[0]:
            entries = [entries[0] | {"rounded": round_vectors(entries[0]["vector"], probes=False)}]
            gallery.prepared[key] = entries, contexts
        return entries, contexts

    @property
    def screens(self) -> bool:
        """Whether a search can rule pairs out in low precision."""
        return self.backend.inner_product and can_screen(self.like)

    def tiles(
        self,
        probes: Codes,
        gallery: Samples | Gallery,
        clients: bool | None = None,
        triangle: bool = False,
        screened: bool = False,
        tall: bool = False,
    ) -> Iterator[Tile]:
        """Every probe against every entry; in a ``triangle``, only the tiles that reach the diagonal or lie above it.

        Samples that are not yet enrolled are encoded a piece at a time, so the gallery may be larger than memory.
        ``tall`` tiles multiply fastest, while wider ones suit a search, a triangle and a file.
        """
        count, probes = len(probes["failed"]), without_needless_mask(probes)
        height, width = self._tile_shape(count, tall)
        piecewise = isinstance(gallery, Samples) and gallery.templates is None and not self.whole_gallery
        pieces = spans(len(gallery), max(_PIECE, width)) if piecewise and len(gallery) else [slice(0, None)]
        stripes = [(piece, rows) for piece in pieces for rows in spans(count, height)]
        for piece, rows in progress(stripes, "scoring") if len(stripes) > 1 else stripes:
            if rows.start == 0:
                enrolled = self.gallery_of(
                    gallery[piece] if isinstance(gallery, Samples) and len(pieces) > 1 else gallery
                )
                entries, contexts = self.prepared(enrolled, clients, screened)
            attended = self.attend(take(probes, rows), contexts)
            for span in spans(len(enrolled), width, rows.start if triangle else 0):
                columns = slice(piece.start + span.start, piece.start + span.stop)
                yield Tile(
                    rows, columns, attended, [take(codes, span) for codes in entries], True, count * len(gallery)
                )

    def listed(
        self, probes: Codes, gallery: Gallery, first: Tensor, second: Tensor, clients: bool | None = False
    ) -> Iterator[Tile]:
        """The probes ``first`` (T,), each against the entry beside it in ``second`` (T,)."""
        entries, contexts = self.prepared(gallery, clients)
        left, right = (
            [without_bulk(codes) for codes in stack]
            for stack in (self.attend(without_needless_mask(probes), contexts), entries)
        )
        widest = max((code.shape[1:].numel() for codes in right for code in codes.values()), default=1)
        for span in spans(len(first), max(_PAIRS_AT_ONCE, 2**20 // widest) * (1 if self.like.is_cpu else 64)):
            picked = [take(codes, first[span]) for codes in left], [take(codes, second[span]) for codes in right]
            yield Tile(span, span, *picked, crossed=False, job=len(first))

    def score_listed(self, tiles: Iterator[Tile], given: Tensor | None = None) -> Tensor:
        """The scores (T,) of :meth:`listed` tiles."""
        scores = None
        # Small results kept between the tiles' large temporaries would fragment the heap by gigabytes.
        for tile in tiles:
            part = self.compare(tile, given)
            scores = part.new_empty(tile.job) if scores is None else scores
            scores[tile.rows] = part
        return self.like.new_empty(0) if scores is None else scores

    def _tile_shape(self, probes: int, tall: bool) -> tuple[int, int]:
        if self.tile_shape is not None:
            return self.tile_shape
        # A sixteenth of a GPU's free memory leaves room for the temporaries of an eager back end.
        area = 2**21 if self.like.is_cpu else min(2**28, torch.cuda.mem_get_info(self.like.device)[0] // 64)
        height = min(probes, 2 ** (area.bit_length() // 2 + tall))
        return height, min(area // height // 32 * 32, 2**18)


def without_bulk(codes: Codes) -> Codes:
    """``codes`` without those that no comparison reads, which need not be gathered for each listed pair."""
    return {key: code for key, code in codes.items() if key not in ("embedding", "held", "rounded")}
