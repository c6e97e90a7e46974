"""All that comes before the back end: the projection, the quality features and the matchers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from qfr_torch.backends.findings import Assessment
from qfr_torch.base.errors import InputError, require_kind
from qfr_torch.data.columns import Columns
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.names import locate
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import Templates
from qfr_torch.matchers import Matcher
from qfr_torch.matchers.client_thresholds import ClientThresholds
from qfr_torch.model.encoded import Encoded, Tile
from qfr_torch.model.method import Method
from qfr_torch.model.signature import Signature
from qfr_torch.numerics.blocks import spans, to_host
from qfr_torch.numerics.codes import Codes, take
from qfr_torch.numerics.state import Stored

_IMAGES_AT_ONCE = 4096
"""On a CPU, where a batch then stays in cache. A GPU takes 64 times as many."""


class BackendInput(NamedTuple):
    """What a back end sees of N images: their ``embeddings`` (N, d) after any projection, and ``features`` (N, F)."""

    embeddings: Tensor | None
    features: Tensor


class MatcherCodes(NamedTuple):
    """What one matcher makes of a gallery: the codes of its ``entries``, ``shared`` ones, and ``thresholds``."""

    entries: Codes
    shared: Codes
    thresholds: Tensor | None


class FrontEnd(nn.Module):
    """Reads samples, describes each image, and gives each matcher's score of a pair.

    Attributes:
        signature: The input that it accepts.
        black_boxes: The names of the matchers whose scores are given. If there are any, it has no matchers of its own.
    """

    def __init__(self, method: Method, signature: Signature) -> None:
        super().__init__()
        self.signature, self.black_boxes = signature, method.black_boxes
        self.projection, self.features = method.build_projection(), method.build_features(signature.measures)
        self.matcher_modules = nn.ModuleList(method.build_matchers())
        self.client_thresholds = ClientThresholds() if method.client_thresholds else None

    def stored(self) -> Stored:
        return {
            "projection": self.projection,
            "features": self.features,
            "matchers": self.matcher_modules,
            "client_thresholds": self.client_thresholds,
        }

    @property
    def matchers(self) -> list[Matcher]:
        """Its own matchers."""
        return cast(list[Matcher], list(self.matcher_modules))

    @property
    def whole_gallery(self) -> bool:
        """Whether a score depends on the rest of the gallery."""
        return any(matcher.whole_gallery for matcher in self.matchers)

    @property
    def like(self) -> Tensor:
        """A tensor of the model's device and type."""
        return self.features.standardiser.centre

    # Each image

    def read(self, samples: Samples, pooled: bool = False) -> Columns:
        """The columns that the model reads, for each image or ``pooled`` by template."""
        self.signature.require_embedder(samples)
        self.signature.judge(*to_host(*self.signature.evidence(samples)))
        columns = self.signature.read(samples, slice(0, len(samples)), self.like).screened()
        return (
            columns.pooled(Templates.of(samples, columns.failed))
            if pooled and samples.templates is not None
            else columns
        )

    def batches(self, samples: Samples) -> Iterator[Columns]:
        """The columns of as many images at a time as suit the device, neither judged nor screened."""
        self.signature.require_embedder(samples)
        for rows in spans(len(samples), _IMAGES_AT_ONCE * (1 if self.like.is_cpu else 64)):
            yield self.signature.read(samples, rows, self.like)

    def project(self, columns: Columns) -> Columns:
        """``columns`` with their embeddings projected, if there is a projection."""
        return columns if self.projection is None else replace(columns, embeddings=self.projection(columns.embeddings))

    def forward(self, columns: Columns) -> BackendInput:
        """The projected embeddings and the quality features of N images."""
        return self.assess(columns)[0]

    def assess(self, columns: Columns) -> tuple[BackendInput, Assessment]:
        """:meth:`forward`, and how familiar the features are."""
        projected = self.project(columns)
        features, trust, standard = self.features(projected)
        return BackendInput(projected.embeddings, features), Assessment(trust, standard)

    def feature_names(self) -> list[str]:
        """A name for each of the quality features, but for any squares."""
        return self.features.names(self.project(self.signature.example(1, self.like)), self.signature.measures)

    # Pairs

    def prepare(
        self, gallery: Encoded, clients: bool, subjects: np.ndarray | None, failed: Tensor | None
    ) -> list[MatcherCodes]:
        """What each matcher makes of an encoded gallery. ``clients`` says that its entries are different people.

        ``failed`` is ``None`` if none has.
        """
        embeddings, usable, found = gallery.embeddings, ~gallery.failed, []
        assert embeddings is not None
        for matcher in self.matchers:
            if failed is None or usable.all() or not usable.any():
                entries, shared = matcher.prepare(embeddings, clients)
            else:
                # A failure is nobody's rival. It borrows a neighbour's codes, and its scores are masked later.
                entries, shared = matcher.prepare(embeddings[usable], clients)
                entries = take(entries, (usable.cumsum(0) - 1).clamp_min(0))
            thresholds = None
            if self.client_thresholds is not None:
                held = (
                    torch.full_like(embeddings[:, None], torch.nan)
                    if gallery.threshold_images is None
                    else gallery.threshold_images
                )
                people = np.full(len(held), "") if subjects is None else subjects
                thresholds = self.client_thresholds(matcher, entries, shared, held, people)
            found.append(MatcherCodes(entries, shared, thresholds))
        return found

    def match(self, tile: Tile, given: Tensor | None = None) -> list[Tensor]:
        """Each matcher's scores of ``tile``. A black box's are cut from ``given``, which covers the whole job."""
        if self.black_boxes:
            if given is None:
                raise InputError("this model was trained on a black box's scores; give them with scores=, or rescore()")
            cut = given[:, tile.rows, tile.columns] if tile.crossed else given[:, tile.rows]
            return list(cut.to(self.like.device))
        scores = [matcher.compare(tile.pairs(number)) for number, matcher in enumerate(self.matchers)]
        if self.client_thresholds is None:
            return scores
        return [score - thresholds for score, thresholds in zip(scores, tile.gallery.thresholds, strict=True)]

    def check_scores(self, comparisons: Comparisons) -> None:
        """Refuses a black box's scores that are not of the kind that the model was trained on."""
        require_kind("scores", comparisons, Comparisons)
        trained, given = self.black_boxes, tuple(comparisons.matchers)
        if len(given) != len(trained):
            raise InputError(f"the model takes the scores of {len(trained)} black boxes, but {len(given)} were given")
        if given != trained and sorted(given) == sorted(trained):
            raise InputError(f"give the score files in the order of training: {', '.join(trained)}")
        if comparisons.negated != self.signature.distance:
            raise InputError(f"the model was trained with distance={self.signature.distance}; read the scores likewise")

    def named_images(self, comparisons: Comparisons, samples: Samples | None) -> tuple[Samples, Samples]:
        """The rows of ``samples`` that a black box's scores name as probes, and as gallery entries."""

        def named(side: Samples | None) -> Samples:
            if not (columns := self.signature.shapes):
                return Samples(names=[""]) if side is None else side
            if side is None or samples is None:
                raise InputError(
                    f"the model reads each image's {' and '.join(columns)}: "
                    "give scores that name their images, and data.path="
                )
            return samples[locate(side.names, samples, "the scores")].replace(templates=None)

        return named(comparisons.probes), named(comparisons.gallery)
