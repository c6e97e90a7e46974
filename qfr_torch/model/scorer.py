"""The three steps from samples to a tile of scores: encode each image, prepare each side, and compare."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, TypeGuard, cast

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends.base import Backend
from qfr_torch.backends.findings import Assessment
from qfr_torch.base.errors import InputError, require_kind, some
from qfr_torch.data.columns import Columns
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import Templates, template_rows
from qfr_torch.matchers.client_thresholds import hold_out
from qfr_torch.metrics.calibration import Calibration
from qfr_torch.metrics.thresholds import Thresholds
from qfr_torch.model.encoded import Encoded, Outline, Prepared, PreparedGallery, Tile
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.gallery import Gallery
from qfr_torch.numerics.blocks import apart_from
from qfr_torch.numerics.codes import Codes, Side, with_splits
from qfr_torch.numerics.product import WORTH_SPLITTING, has_tensor_cores

_FEWEST_TO_SPLIT = 64
"""With fewer probes a product only waits for memory, of which a split gallery takes more."""
_FEWEST_CLIENTS = 10
"""Fewer rivals give a gradient that strangers lie along too, and many times the false matches."""


class HasStages(Protocol):
    """A verifier, as far as a scorer needs it."""

    front_end: FrontEnd
    backend: Backend
    calibration: Calibration


@dataclass(frozen=True)
class Scorer:
    """Runs any front end, back end and calibration together. It keeps no state, and checks no gallery's model.

    A verifier scores through one. Training makes its own, of stages that have each left some people out.

    Attributes:
        encoder: A compiled :meth:`encode_columns`, to use in its place.
    """

    front_end: FrontEnd
    backend: Backend
    calibration: Calibration = field(default_factory=Calibration)
    encoder: Callable[["Scorer", Columns, Side], Encoded] | None = None

    @staticmethod
    def of(verifier: HasStages) -> "Scorer":
        """The stages of ``verifier``."""
        return Scorer(verifier.front_end, verifier.backend, verifier.calibration)

    @property
    def like(self) -> Tensor:
        """A tensor of the model's device and type."""
        return self.front_end.like

    @property
    def thresholds(self) -> Thresholds:
        """Those from training. An inner product that is not calibrated is a cosine."""
        bounded = self.backend.inner_product and not self.backend.calibrated
        return Thresholds(self.calibration, 1.0 if bounded else math.inf)

    def can_divide(self, gallery: Samples | Gallery) -> TypeGuard[Samples]:
        """Whether ``gallery`` is samples that may be encoded a few rows at a time."""
        return isinstance(gallery, Samples) and gallery.templates is None and not self.front_end.whole_gallery

    # Encoding

    def encode(self, samples: Samples, side: Side, warn: bool = True) -> Encoded:
        """Each image, or each template, in memory of its own. ``warn`` names the failures to acquire."""
        require_kind(f"the {side} side", samples, Samples)
        if not len(samples):
            raise InputError(f"there are no samples on the {side} side")
        signature = self.front_end.signature
        if samples.templates is None:
            encode = self.encoder or Scorer.encode_columns
            batches = (encode(self, columns, side) for columns in self.front_end.batches(samples))
            encoded = Encoded.collect(batches, len(samples))
            if samples.embeddings is not None and self.like.is_cpu:
                encoded = encoded.map(partial(apart_from, samples.embeddings))
            encoded, evidence = encoded.outlined(*signature.evidence(samples))
            signature.judge(*evidence)
        else:
            encoded, _ = self._encode_templates(samples, side).outlined()
        if warn and encoded.outline and encoded.outline.failures:
            names = template_rows(samples).names[encoded.failed.cpu().numpy()]
            warnings.warn(f"no face, or a NaN, infinite or zero embedding, so no score for {some(names)}", stacklevel=1)
        return encoded

    def encode_columns(self, columns: Columns, side: Side) -> Encoded:
        """N images, as a pure function of their columns."""
        columns = columns.screened()
        (embeddings, features), of_features = self.front_end.assess(columns)
        codes, of_embeddings = self.backend.encode_and_assess(embeddings, features, side)
        trust, description = _together(of_features, of_embeddings)
        matched = not self.backend.inner_product and not self.front_end.black_boxes
        return Encoded(
            self._calibrated(codes, side), columns.failed, trust, description, embeddings if matched else None
        )

    def as_probes(self, gallery: Encoded) -> Encoded:
        """Enrolled images as probes."""
        codes = gallery.codes
        if self.backend.inner_product and self.backend.calibrated:
            codes = {"vector": codes["vector"][:, :-1]}
        return replace(gallery, codes=self._calibrated(self.backend.as_probes(codes), "probe"), threshold_images=None)

    def enrol(self, gallery: Samples | Gallery, warn: bool = True) -> Gallery:
        """``gallery``, encoded if it is not yet."""
        if isinstance(gallery, Gallery):
            return gallery
        encoded, rows = self.encode(gallery, "gallery", warn), template_rows(gallery)
        subjects, retake = (None if text is None else text.copy() for text in (rows.subjects, rows.retake))
        return Gallery(encoded, rows.names.copy(), subjects, retake=retake)

    def _encode_templates(self, samples: Samples, side: Side) -> Encoded:
        if side == "gallery" and self.front_end.projection is not None:
            samples = samples.with_perturbations()
        columns = self.front_end.read(samples)
        templates, threshold_images = Templates.of(samples, columns.failed), None
        if self.backend.pools:
            (embeddings, features), of_features = self.front_end.assess(columns)
            codes, of_embeddings = self.backend.pool(embeddings, features, templates, side)
            trust, description = _together(of_features, of_embeddings).pooled(templates)
            return Encoded(self._calibrated(codes, side), templates.sizes == 0, trust, description)
        if side == "gallery" and self.front_end.client_thresholds is not None:
            templates, rows = hold_out(templates, samples.extra.get("session"))
            images = cast(Tensor, self.front_end.project(columns).embeddings)
            threshold_images = images[rows].masked_fill(rows[..., None] < 0, torch.nan)
        return replace(self.encode_columns(columns.pooled(templates), side), threshold_images=threshold_images)

    def _calibrated(self, codes: Codes, side: Side) -> Codes:
        """Where the score is an inner product, the calibration goes into the vectors and costs a tile nothing."""
        if not self.backend.inner_product:
            return codes
        return {"vector": self.calibration.fold(codes["vector"], side) if self.backend.calibrated else codes["vector"]}

    # Preparing

    def prepare_gallery(self, gallery: Gallery, clients: bool | None = None, probes: int = 0) -> PreparedGallery:
        """``gallery`` on the model's device and ready to compare, which it remembers.

        Args:
            clients: Whether the entries are each other's rivals. By default they are if ten or more, and all different.
            probes: How many will meet every entry. Enough of them repay splitting it for a GPU's tensor cores.
        """
        key = clients, self.like.device, self.like.dtype
        if key not in gallery.prepared:
            gallery.prepared[key] = self._prepare(gallery, clients)
        prepared = gallery.prepared[key]
        if (
            probes < _FEWEST_TO_SPLIT
            or probes * len(gallery) * prepared.entries.width < WORTH_SPLITTING
            or not has_tensor_cores(self.like)
        ):
            return prepared
        if (*key, "split") not in gallery.prepared:
            entries = self._split(prepared.entries, _outline(gallery.encoded.to(self.like)), "gallery")
            gallery.prepared[*key, "split"] = PreparedGallery(entries, prepared.shared, split=True)
        return gallery.prepared[*key, "split"]

    def prepare_probes(self, probes: Encoded, gallery: PreparedGallery) -> Prepared:
        """``probes``, ready to compare with ``gallery``."""
        matchers, outline = [], _outline(probes)
        if probes.embeddings is not None:
            pairs = zip(self.front_end.matchers, gallery.shared, strict=True)
            matchers = [matcher.encode(probes.embeddings, shared) for matcher, shared in pairs]
        prepared = Prepared(probes.codes, matchers, probes.failed if outline.failures else None)
        return self._split(prepared, outline, "probe") if gallery.split else prepared

    def _prepare(self, gallery: Gallery, clients: bool | None) -> PreparedGallery:
        encoded, found = gallery.encoded.to(self.like), []
        failed = encoded.failed if _outline(encoded).failures else None
        if encoded.embeddings is not None:
            if clients is None:
                clients = (
                    self.front_end.whole_gallery and len(np.unique(gallery.people)) == len(gallery) >= _FEWEST_CLIENTS
                )
            found = self.front_end.prepare(encoded, clients, gallery.subjects, failed)
        thresholds = [each.thresholds for each in found if each.thresholds is not None]
        entries = Prepared(encoded.codes, [each.entries for each in found], failed, thresholds)
        return PreparedGallery(entries, [each.shared for each in found])

    def _split(self, prepared: Prepared, outline: Outline, side: Side) -> Prepared:
        matchers = zip(prepared.matchers, self.front_end.matchers, strict=False)
        return replace(
            prepared,
            backend=with_splits(prepared.backend, ["vector"], side, outline.small),
            matchers=[with_splits(codes, matcher.multiplied, side) for codes, matcher in matchers],
        )

    # Comparing

    def compare(self, tile: Tile, given: Tensor | None = None, out: Tensor | None = None) -> Tensor:
        """The final scores of ``tile``, in ``out`` if that is given. They are NaN beside a failure to acquire.

        ``given`` are any black boxes' scores (K, ...) of the whole job.
        """
        if self.backend.inner_product:
            scores = tile.pairs().dot("vector", out)
        else:
            scores = self.backend.compare(self.front_end.match(tile, given), tile.pairs())
        if self.backend.calibrated and not self.backend.inner_product:
            scores = self.calibration(scores.to(self.like), out)
        elif out is not None and scores is not out:
            scores = out.copy_(scores)
        if (failed := tile.probes.failed) is not None:
            scores = torch.where(
                failed[:, None] if tile.crossed else failed, scores.new_full((), torch.nan), scores, out=out
            )
        if (failed := tile.gallery.failed) is not None:
            scores = torch.where(failed, scores.new_full((), torch.nan), scores, out=out)
        return scores


def _outline(encoded: Encoded) -> Outline:
    return encoded.outline or cast(Outline, encoded.outlined()[0].outline)


def _together(of_features: Assessment, of_embeddings: Assessment | None) -> Assessment:
    if of_embeddings is None:
        return of_features
    description = torch.cat([of_features.description, of_embeddings.description], 1)
    return Assessment(
        of_embeddings.trust.where(~(of_features.trust < of_embeddings.trust), of_features.trust), description
    )
