"""The stages of a method joined into three steps: encode, prepare and compare."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from qfr_torch.calibration import Calibration
from qfr_torch.codes import Codes, Pairs, Side, fill, spans, take
from qfr_torch.errors import InputError
from qfr_torch.matchers import Matcher
from qfr_torch.matchers.client_thresholds import ClientThresholds, hold_out
from qfr_torch.method import Method
from qfr_torch.quality.features import QualityFeatures
from qfr_torch.samples import Samples
from qfr_torch.signature import Signature
from qfr_torch.templates import Templates

_IMAGES_AT_ONCE = 2048

Stack = list[Codes]
"""The back end's codes, and then each matcher's."""


class Description(NamedTuple):
    """What a back end sees of N images."""

    embeddings: Tensor | None
    features: Tensor


@dataclass(frozen=True)
class Tile:
    """Pairs that are ready to compare, and where they lie in the whole job.

    If ``crossed``, the probes ``rows`` meet the entries ``columns``; otherwise both are the same span of a list.
    """

    rows: slice
    columns: slice
    probes: Stack
    gallery: Stack
    crossed: bool
    job: int = 0

    def pairs(self, stage: int) -> Pairs:
        """The pairs as one stage sees them."""
        return Pairs(self.probes[stage], self.gallery[stage], self.crossed, self.job)


class Pipeline(nn.Module):
    """Projection, quality features, matchers, back end and calibration."""

    def __init__(self, method: Method, signature: Signature) -> None:
        super().__init__()
        self.method, self.signature = method, signature
        self.projection = method.build_projection()
        self.features = QualityFeatures(**method.features)
        self.matchers = nn.ModuleList(method.build_matchers())
        self.client_thresholds = ClientThresholds() if method.thresholds == "client" else None
        self.backend = method.build_backend()
        self.calibration = Calibration()

    @property
    def calibrated(self) -> bool:
        """Whether a score is a natural-log likelihood ratio."""
        return self.backend.calibrated

    @property
    def like(self) -> Tensor:
        """A tensor of the model's device and type."""
        return self.calibration.scale

    @property
    def active_matchers(self) -> list[Matcher]:
        """The matchers, unless the back end has no use for their scores."""
        return [] if self.backend.inner_product else cast(list[Matcher], list(self.matchers))

    @property
    def whole_gallery(self) -> bool:
        """Whether a score depends on the rest of the gallery."""
        return any(matcher.whole_gallery for matcher in self.active_matchers)

    def read(self, samples: Samples, pooled: bool = False) -> tuple[Codes, Tensor]:
        """The columns that the model reads and the mask of failures, for each image or ``pooled`` by template."""
        columns, failed = self.signature.read(samples, slice(0, len(samples)), self.like)
        if pooled and samples.templates is not None:
            return _pool(columns, Templates.of(samples, failed))
        return columns, failed

    def batches(self, samples: Samples) -> Iterator[tuple[Codes, Tensor]]:
        """:meth:`read` for as many images at a time as suit the device."""
        for rows in spans(len(samples), _IMAGES_AT_ONCE * (1 if self.like.is_cpu else 32)):
            yield self.signature.read(samples, rows, self.like)

    def project(self, columns: Codes) -> Tensor | None:
        """The embeddings among ``columns``, after the projection if there is one."""
        embeddings = columns.get("embeddings")
        return embeddings if embeddings is None or self.projection is None else self.projection(embeddings)

    def describe(self, columns: Codes, count: int) -> Description:
        """The projected embeddings and the quality features of ``count`` images."""
        embeddings = self.project(columns)
        return Description(embeddings, self.features(columns, embeddings, count))

    def encode_columns(self, columns: Codes, count: int, side: Side) -> Codes:
        """The codes of ``count`` images, as a pure function of their columns."""
        description = self.describe(columns, count)
        return self._finish(self.backend.encode(*description, side), description.embeddings, side)

    def encode(self, samples: Samples, side: Side) -> Codes:
        """The codes of each image, or of each template, with their mask ``failed``."""
        if not len(samples):
            raise InputError(f"there are no samples on the {side} side")
        if samples.templates is not None:
            return self._encode_templates(samples, side)
        batches = self.batches(samples)
        parts = (self.encode_columns(each, len(failed), side) | {"failed": failed} for each, failed in batches)
        return fill(parts, len(samples))

    def prepare(self, gallery: Codes, clients: bool, subjects: np.ndarray | None) -> tuple[Stack, Stack]:
        """The stack of an encoded gallery, and each matcher's context. ``clients`` are all different people."""
        entries, contexts = [without_needless_mask(gallery)], []
        for matcher in self.active_matchers:
            embeddings, failed = gallery["embedding"], entries[0].get("failed")
            if failed is None or failed.all():
                codes, context = matcher.prepare(embeddings, clients)
            else:
                codes, context = matcher.prepare(embeddings[~failed], clients)
                codes = take(codes, ((~failed).cumsum(0) - 1).clamp_min(0))
            if self.client_thresholds is not None:
                held = gallery.get("held", torch.full_like(embeddings[:, None], torch.nan))
                people = np.full(len(held), "") if subjects is None else subjects
                codes["threshold"] = self.client_thresholds(matcher, codes, context, held, people)
            entries.append(codes)
            contexts.append(context)
        return entries, contexts

    def attend(self, probes: Codes, contexts: Stack) -> Stack:
        """The stack of encoded probes, for the gallery whose ``contexts`` are given."""
        matchers = zip(self.active_matchers, contexts, strict=True)
        return [probes, *(matcher.encode(probes["embedding"], context) for matcher, context in matchers)]

    def match(self, tile: Tile, given: Tensor | None = None) -> list[Tensor]:
        """Each matcher's scores of ``tile``. A black box's are cut from ``given``, which covers the whole job."""
        if self.method.black_boxes:
            if given is None:
                raise InputError("this model was trained on a black box's scores; give them with scores=, or rescore()")
            return list(
                (given[:, tile.rows, tile.columns] if tile.crossed else given[:, tile.rows]).to(self.like.device)
            )
        scores = []
        for stage, matcher in enumerate(self.active_matchers, 1):
            pairs = tile.pairs(stage)
            score = matcher.compare(pairs)
            scores.append(score if self.client_thresholds is None else score - pairs.entry("threshold"))
        return scores

    def compare(self, tile: Tile, given: Tensor | None = None, out: Tensor | None = None) -> Tensor:
        """The final scores of ``tile``, in ``out`` if that is given. They are NaN beside a failure to acquire."""
        pairs = tile.pairs(0)
        scores = self.backend.compare(self.match(tile, given), pairs)
        if self.calibrated and not self.backend.inner_product:
            scores = self.calibration(scores.to(self.like), out)
        elif out is not None:
            scores = out.copy_(scores)
        for codes, side in ((pairs.probes, pairs.probe), (pairs.gallery, pairs.entry)):
            if "failed" in codes:
                scores = torch.where(side("failed"), scores.new_full((), torch.nan), scores, out=out)
        return scores

    def _finish(self, codes: Codes, embeddings: Tensor | None, side: Side) -> Codes:
        if not self.backend.inner_product:
            return codes | {"embedding": embeddings} if embeddings is not None and self.matchers else codes
        return {"vector": self.calibration.fold(codes["vector"], side) if self.calibrated else codes["vector"]}

    def _encode_templates(self, samples: Samples, side: Side) -> Codes:
        if side == "gallery" and self.projection is not None:
            samples = samples.with_perturbations()
        columns, failed = self.read(samples)
        templates, codes = Templates.of(samples, failed), {}
        if self.backend.pools:
            pooled = self.backend.pool(*self.describe(columns, len(failed)), templates, side)
            return self._finish(pooled, None, side) | {"failed": templates.sizes == 0}
        if self.client_thresholds is not None and side == "gallery":
            templates, held = hold_out(templates)
            images = cast(Tensor, self.project(columns))
            codes["held"] = images[held].masked_fill(held[..., None] < 0, torch.nan)
        columns, failed = _pool(columns, templates)
        return codes | self.encode_columns(columns, len(failed), side) | {"failed": failed}


def without_needless_mask(codes: Codes) -> Codes:
    """``codes`` without their mask ``failed`` if it is empty, which spares each tile a pass."""
    return {key: code for key, code in codes.items() if key != "failed" or code.any()}


def _pool(columns: Codes, templates: Templates) -> tuple[Codes, Tensor]:
    means, failed = {name: templates.mean(values) for name, values in columns.items()}, templates.sizes == 0
    if "embeddings" in means:
        means["embeddings"].masked_fill_(failed[:, None], 1)
    return means, failed
