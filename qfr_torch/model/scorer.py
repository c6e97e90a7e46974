"""The three steps from samples to a tile of scores: encode each image, prepare each side, and compare."""

import warnings
from dataclasses import dataclass, field, replace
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
from qfr_torch.model.encoded import Encoded, Prepared, PreparedGallery, Tile
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.gallery import Gallery
from qfr_torch.numerics.codes import Codes, Side
from qfr_torch.numerics.screening import can_screen, round_vectors

_WORTH_SCREENING = 2**14
"""In a smaller gallery, rounding the vectors costs more than screening saves."""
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
    """

    front_end: FrontEnd
    backend: Backend
    calibration: Calibration = field(default_factory=Calibration)

    @staticmethod
    def of(verifier: HasStages) -> "Scorer":
        """The stages of ``verifier``."""
        return Scorer(verifier.front_end, verifier.backend, verifier.calibration)

    @property
    def like(self) -> Tensor:
        """A tensor of the model's device and type."""
        return self.front_end.like

    @property
    def screens(self) -> bool:
        """Whether a search can rule pairs out in low precision."""
        return self.backend.inner_product and can_screen(self.like)

    def can_divide(self, gallery: Samples | Gallery) -> TypeGuard[Samples]:
        """Whether ``gallery`` is samples that may be encoded a few rows at a time."""
        return isinstance(gallery, Samples) and gallery.templates is None and not self.front_end.whole_gallery

    # Encoding

    def encode(self, samples: Samples, side: Side, warn: bool = True) -> Encoded:
        """Each image, or each template, in memory of its own. ``warn`` names the failures to acquire."""
        require_kind(f"the {side} side", samples, Samples)
        if not len(samples):
            raise InputError(f"there are no samples on the {side} side")
        if samples.templates is None:
            batches = (self.encode_columns(columns, side) for columns in self.front_end.batches(samples))
            encoded = Encoded.collect(batches, len(samples))
        else:
            encoded = self._encode_templates(samples, side)
        if warn and encoded.failed.any():
            names = template_rows(samples).names[encoded.failed.cpu().numpy()]
            warnings.warn(f"no face, or a NaN, infinite or zero embedding, so no score for {some(names)}", stacklevel=1)
        return encoded

    def encode_columns(self, columns: Columns, side: Side) -> Encoded:
        """N images, as a pure function of their columns."""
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

    def prepare_gallery(self, gallery: Gallery, clients: bool | None = None, screened: bool = False) -> PreparedGallery:
        """``gallery`` on the model's device and ready to compare, which it remembers.

        Args:
            clients: Whether the entries are each other's rivals. By default they are if ten or more, and all different.
            screened: Whether to add what a search screens by, if that is worth it.
        """
        key = clients, self.like.device, self.like.dtype
        if key not in gallery.prepared:
            gallery.prepared[key] = self._prepare(gallery, clients)
        entries, shared = prepared = gallery.prepared[key]
        if screened and entries.rounded is None and len(gallery) >= _WORTH_SCREENING and self.screens:
            entries = replace(entries, rounded=round_vectors(entries.backend["vector"], probes=False))
            gallery.prepared[key] = prepared = PreparedGallery(entries, shared)
        return prepared

    def prepare_probes(self, probes: Encoded, gallery: PreparedGallery) -> Prepared:
        """``probes``, ready to compare with ``gallery``."""
        matchers = []
        if probes.embeddings is not None:
            pairs = zip(self.front_end.matchers, gallery.shared, strict=True)
            matchers = [matcher.encode(probes.embeddings, shared) for matcher, shared in pairs]
        return Prepared(probes.codes, matchers, probes.failed if probes.failed.any() else None)

    def _prepare(self, gallery: Gallery, clients: bool | None) -> PreparedGallery:
        like, found = self.like, []
        encoded = gallery.encoded.to(like)
        if encoded.embeddings is not None:
            if clients is None:
                clients = (
                    self.front_end.whole_gallery and len(np.unique(gallery.people)) == len(gallery) >= _FEWEST_CLIENTS
                )
            found = self.front_end.prepare(encoded, clients, gallery.subjects)
        failed = encoded.failed if encoded.failed.any() else None
        thresholds = [each.thresholds for each in found if each.thresholds is not None]
        entries = Prepared(encoded.codes, [each.entries for each in found], failed, thresholds)
        return PreparedGallery(entries, [each.shared for each in found])

    # Comparing

    def compare(self, tile: Tile, given: Tensor | None = None, out: Tensor | None = None) -> Tensor:
        """The final scores of ``tile``, in ``out`` if that is given. They are NaN beside a failure to acquire.

        ``given`` are any black boxes' scores (K, ...) of the whole job.
        """
        if self.backend.inner_product:
            scores = self.backend.compare([], tile.pairs())
        else:
            scores = self.backend.compare(self.front_end.match(tile, given), tile.pairs())
        if self.backend.calibrated and not self.backend.inner_product:
            scores = self.calibration(scores.to(self.like), out)
        elif out is not None:
            scores = out.copy_(scores)
        if (failed := tile.probes.failed) is not None:
            scores = torch.where(
                failed[:, None] if tile.crossed else failed, scores.new_full((), torch.nan), scores, out=out
            )
        if (failed := tile.gallery.failed) is not None:
            scores = torch.where(failed, scores.new_full((), torch.nan), scores, out=out)
        return scores


def _together(of_features: Assessment, of_embeddings: Assessment | None) -> Assessment:
    if of_embeddings is None:
        return of_features
    description = torch.cat([of_features.description, of_embeddings.description], 1)
    return Assessment(
        of_embeddings.trust.where(~(of_features.trust < of_embeddings.trust), of_features.trust), description
    )
