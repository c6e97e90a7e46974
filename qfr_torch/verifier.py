"""A fitted method, ready to score."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from qfr_torch import checkpoint
from qfr_torch.backends.inference import Inference
from qfr_torch.backends.network import Network
from qfr_torch.codes import Codes, Side, allocate
from qfr_torch.comparisons import Comparisons
from qfr_torch.data.names import locate
from qfr_torch.errors import InputError, require_kind
from qfr_torch.files import PathLike
from qfr_torch.gallery import Gallery
from qfr_torch.method import Method
from qfr_torch.pipeline import Tile
from qfr_torch.samples import Samples
from qfr_torch.searching import best_candidates, best_matches
from qfr_torch.signature import Signature
from qfr_torch.templates import template_rows
from qfr_torch.tiling import TiledPipeline

_BLOCK_WIDTH = 2**15


class Verifier(TiledPipeline):
    """Scores pairs of faces; higher means match. Get one from :func:`qfr_torch.fit` or :meth:`load`.

    Samples with a ``templates`` column count as one row for each template, in order of first appearance. A failure to
    acquire scores NaN and matches nothing. Scoring changes nothing in the model, so threads may share it.

    Attributes:
        held_out: What training measured on people whom it held out.
    """

    def __init__(self, method: Method, signature: Signature) -> None:
        super().__init__(method, signature)
        self.held_out: dict[str, Any] = {}

    def forward(self, probes: Samples, gallery: Samples | Gallery) -> Tensor:
        """The same as :meth:`score`."""
        return self.score(probes, gallery)

    @torch.no_grad()
    def score(self, probes: Samples, gallery: Samples | Gallery) -> Tensor:
        """The score (P, G) of every probe against every gallery entry."""
        codes = self.admit(probes, "probe")
        shape = len(codes["failed"]), entries_in(gallery)
        try:
            scores = allocate(shape, self.like)
        except (MemoryError, torch.OutOfMemoryError) as error:
            raise InputError(
                f"{shape[0]:,} × {shape[1]:,} scores do not fit in memory; use search(), or qfr score, which streams"
            ) from error
        for tile in self.tiles(codes, gallery, tall=True):
            self.compare(tile, out=scores[tile.rows, tile.columns])
        return scores

    @torch.no_grad()
    def stream(self, probes: Samples, gallery: Samples | Gallery) -> Iterator[tuple[slice, slice, Tensor]]:
        """:meth:`score` as the rows, columns and scores of wide blocks. Each block overwrites the one before it."""
        tiles, buffer = self.tiles(self.admit(probes, "probe"), gallery), self.like.new_empty(0)
        for _, group in groupby(tiles, lambda tile: (tile.rows, tile.columns.start // _BLOCK_WIDTH)):
            run = list(group)
            rows, columns = run[0].rows, slice(run[0].columns.start, run[-1].columns.stop)
            size = (rows.stop - rows.start) * (columns.stop - columns.start)
            buffer = buffer if len(buffer) >= size else allocate((size,), self.like)
            block = buffer[:size].view(rows.stop - rows.start, -1)
            for tile in run:
                self.compare(tile, out=block[:, tile.columns.start - columns.start : tile.columns.stop - columns.start])
            yield rows, columns, block

    @torch.no_grad()
    def score_pairs(self, probes: Samples, gallery: Samples | Gallery) -> Tensor:
        """The score (N,) of each probe against the entry in the same row."""
        return self.compare(self._side_by_side(probes, gallery))

    @torch.no_grad()
    def enrol(self, samples: Samples) -> Gallery:
        """Encodes and prepares a gallery once. The result is accepted wherever a gallery is."""
        gallery = self.gallery_of(samples)
        self.prepared(gallery, screened=True)
        return gallery

    @torch.no_grad()
    def search(self, probes: Samples, gallery: Samples | Gallery, k: int = 10) -> tuple[Tensor, Tensor]:
        """The exact best ``k`` scores (P, k) of each probe, best first, and their places in the gallery.

        ``k`` is cut to the gallery's size. A place that only a failure to acquire could fill holds NaN and −1.
        """
        if k < 1:
            raise InputError(f"a search keeps at least one match, not {k}")
        return best_matches(self, self.admit(probes, "probe"), gallery, min(k, entries_in(gallery)))

    @torch.no_grad()
    def rerank(self, probes: Samples, gallery: Samples | Gallery, candidates: Any) -> tuple[Tensor, Tensor]:
        """Rescores the ``candidates`` (P, C) that a vector index found, as :meth:`search` would. −1 is no candidate."""
        codes, places = self.admit(probes, "probe"), torch.as_tensor(candidates).long().to(self.like.device)
        count, size = len(codes["failed"]), entries_in(gallery)
        if places.ndim != 2 or len(places) != count or not places.numel() or places.max() >= size:
            raise InputError(f"candidates need a row for each of the {count:,} probes, of places below {size:,}")
        return best_candidates(self, codes, gallery, places)

    @torch.no_grad()
    def rescore(self, comparisons: Comparisons, samples: Samples | None = None) -> Comparisons:
        """A black box's ``comparisons`` with this model's scores, given the ``samples`` that their names refer to."""
        self.check_scores(comparisons)
        probes, entries = (self._named(side, samples) for side in (comparisons.probes, comparisons.gallery))
        codes, gallery, given = self.admit(probes, "probe"), self.gallery_of(entries), comparisons.scores
        if given.ndim == 3:
            scores = allocate(given.shape[1:], given)
            for tile in self.tiles(codes, gallery):
                scores[tile.rows, tile.columns] = self.compare(tile, given)
        else:
            scores = self.score_listed(self.listed(codes, gallery, *comparisons.every_pair), given).cpu()
        return replace(comparisons, scores=scores, matchers=(self.method.name,), negated=False, missing_was=None)

    def check_scores(self, comparisons: Comparisons) -> None:
        """Refuses scores that are not of the kind that the model was trained on."""
        require_kind("scores", comparisons, Comparisons)
        trained, given = self.method.black_boxes, list(comparisons.matchers)
        if len(given) != len(trained):
            raise InputError(f"the model takes the scores of {len(trained)} black boxes, but {len(given)} were given")
        if given != trained and sorted(given) == sorted(trained):
            raise InputError(f"give the score files in the order of training: {', '.join(trained)}")
        if comparisons.negated != self.signature.distance:
            raise InputError(f"the model was trained with distance={self.signature.distance}; read the scores likewise")

    def threshold(self, fmr: float | None = None, *, fpir: float | None = None, gallery_size: int = 1) -> float:
        """The score to accept at, for a false match rate, or for a false positive identification rate in a gallery.

        With neither, it is the threshold of equal error rates. A rate that training could not support is refused.
        """
        if fpir is None:
            return self.calibration.threshold(fmr)
        if fmr is not None or not 0 < fpir < 1 or gallery_size < 1:
            raise InputError("fpir is a fraction between 0 and 1; give it with gallery_size, and without fmr")
        try:
            return self.calibration.threshold(-math.expm1(math.log1p(-fpir) / gallery_size))
        except InputError as error:
            raise InputError(f"for an FPIR of {fpir:g} among {gallery_size:,} entries, {error}") from None

    @torch.no_grad()
    def quality(self, samples: Samples) -> Tensor:
        """The quality (N,) of each image; higher is better, and NaN is a failure to acquire."""
        return self._of_each_image(samples, self.backend.quality)

    @torch.no_grad()
    def quality_effects(self, samples: Samples) -> dict[str, Tensor]:
        """For each feature, how far (N,) it moves each image's quality from what an average value would give."""
        columns = self.features.names(self.signature.measures)
        names = list(dict.fromkeys(columns))
        masks = self.like.new_tensor([[column != name for column in columns] for name in (None, *names)])

        def effects(embeddings: Tensor | None, features: Tensor) -> Tensor:
            qualities = torch.stack([self.backend.quality(embeddings, features * mask) for mask in masks], 1)
            return qualities[:, :1] - qualities[:, 1:]

        return dict(zip(names, self._of_each_image(samples, effects).T, strict=True))

    @torch.no_grad()
    def trust(self, samples: Samples) -> Tensor:
        """How familiar (N,) each image is, from 0 to 1, or NaN if unknown. Less trust means a score nearer raw."""
        return self._of_each_image(samples, self.backend.trust)

    @torch.no_grad()
    def infer(self, probes: Samples, gallery: Samples, scores: Any = None) -> Inference:
        """A Bayesian network's inference for each probe and the entry in its row; ``scores`` (N,) are given ones."""
        if not isinstance(self.backend, Network):
            raise InputError(f"only the Bayesian networks infer a pair's qualities, and this is {self.method.name}")
        given = None if scores is None else torch.as_tensor(scores)[None]
        matched = self.match(self._side_by_side(probes, gallery), given)[0]
        sides = (self.describe(self.read(side, pooled=True)[0], len(matched)).features for side in (probes, gallery))
        return self.backend.infer(matched, *sides)

    @torch.no_grad()
    def vectors(self, samples: Samples, side: Side) -> Tensor:
        """Vectors whose inner product across the sides is the score; NaN for a failure to acquire."""
        self.require_inner_product()
        codes = self.admit(samples, side)
        return self.pad_vectors(codes).masked_fill(codes["failed"][:, None], torch.nan)

    def require_inner_product(self) -> None:
        """Refuses a method that has no vectors."""
        if not self.backend.inner_product:
            raise InputError(
                f"the score of {self.method.name} is no inner product; use bilinear, plda or raw on embeddings"
            )

    def pad_vectors(self, codes: Codes) -> Tensor:
        """The vectors in ``codes``, with zeros up to a multiple of 32 so that product quantisation can split them."""
        return torch.nn.functional.pad(codes["vector"], (0, -codes["vector"].shape[1] % 32))

    def seal(self) -> None:
        """Ends fitting: sets the identity that ties galleries to this very model."""
        digest = hashlib.sha256(repr(self.method).encode())
        for value in self.state_dict().values():
            digest.update(value.cpu().numpy().tobytes())
        self.identity = digest.hexdigest()
        self.eval()

    def save(self, path: PathLike) -> None:
        """Writes all that scoring needs, atomically."""
        state = {key: value.cpu().clone() for key, value in self.state_dict().items()}
        about = {"method": asdict(self.method), "signature": asdict(self.signature), "held_out": self.held_out}
        checkpoint.write(path, "model", {**about, "identity": self.identity, "state": state})

    @staticmethod
    def load(path: PathLike) -> Verifier:
        """Reads what :meth:`save` wrote, on the CPU."""
        content = checkpoint.read(path, "model")
        try:
            verifier = Verifier(Method(**content["method"]), Signature(**content["signature"]))
            checkpoint.restore(verifier, content["state"])
            verifier.held_out, verifier.identity = content["held_out"], content["identity"]
        except (KeyError, TypeError, AttributeError, InputError) as error:
            raise checkpoint.damaged(path, "model") from error
        return verifier.eval()

    def _of_each_image(self, samples: Samples, measure: Callable[[Tensor | None, Tensor], Tensor]) -> Tensor:
        require_kind("samples", samples, Samples)
        parts = [self.like.new_empty(0)]
        for columns, failed in self.batches(samples):
            parts.append(measure(*self.describe(columns, len(failed))).clone())
            parts[-1][failed] = torch.nan
        return torch.cat(parts)

    def _side_by_side(self, probes: Samples, gallery: Samples | Gallery) -> Tile:
        codes, enrolled = self.admit(probes, "probe"), self.gallery_of(gallery)
        if len(codes["failed"]) != len(enrolled):
            raise InputError(
                f"pairs need as many probes as gallery entries, not {len(codes['failed'])} and {len(enrolled)}"
            )
        entries, contexts = self.prepared(enrolled, clients=False)
        return Tile(slice(None), slice(None), self.attend(codes, contexts), entries, crossed=False)

    def _named(self, side: Samples | None, samples: Samples | None) -> Samples:
        if not self.signature.shapes:
            return Samples(names=[""]) if side is None else side
        if side is None or samples is None:
            needs = " and ".join(self.signature.shapes)
            raise InputError(
                f"the model reads each image's {needs}: give scores that name their images, and data.path="
            )
        return samples[locate(side.names, samples, "the scores")].replace(templates=None)


def entries_in(gallery: Samples | Gallery) -> int:
    """How many columns of scores a gallery has."""
    return len(template_rows(gallery) if isinstance(gallery, Samples) else gallery)
