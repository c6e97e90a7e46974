"""What every back end does."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from qfr_torch.backends.engine import Engine
from qfr_torch.backends.findings import Assessment, Diagnosis, Inference
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.base.errors import InputError
from qfr_torch.data.pairs import PairList
from qfr_torch.data.templates import Templates
from qfr_torch.metrics.rates import eer
from qfr_torch.numerics.codes import Codes, Pairs, Side, take

NEEDS_REPEATS = (
    "this method learns from people who have several images, and there are too few of those; add images, or use "
    "bilinear or raw on embeddings"
)


@dataclass(frozen=True)
class Context:
    """What the front end gives a back end.

    Attributes:
        matchers: How many scores a pair has.
        cosine: Whether the one score is the cosine of the embeddings, so that the back end may work on those instead.
        sided: Whether probes and gallery entries are different kinds of image.
        labelled: Whether labels say who is who in training. Otherwise clustering has guessed it.
    """

    matchers: int = 1
    cosine: bool = True
    sided: bool = False
    labelled: bool = True


class Backend(nn.Module):
    """Turns the matchers' scores, and what is known of each image, into the final score.

    The constructor's arguments after ``context`` are its options, and each has a default. Fitting, or a saved model,
    gives its tensors their shapes. A subclass needs :meth:`fit`, :meth:`encode` and :meth:`compare`; the rest is
    optional. Throughout, ``embeddings`` (N, d) come after any projection, and ``features`` (N, F) are standardised.
    """

    calibrated: ClassVar[bool] = True
    """Whether its score is meant as a log-likelihood ratio, which an affine calibration then makes true."""
    calibrates_itself: ClassVar[bool] = False
    """Whether its own :meth:`cross_fit` has done that already."""
    learns: ClassVar[bool] = True
    """Whether it must be fitted before it can score."""
    fuses: ClassVar[bool] = False
    """Whether it takes several matchers."""
    reads_features: ClassVar[bool] = True
    needs_features: ClassVar[bool] = False
    """Whether it is useless without any."""
    reads_embeddings: ClassVar[bool] = False
    """Whether it learns from the embeddings themselves where it can."""
    most_parts: ClassVar[int] = 4
    """Into how many parts the people are divided, to be held out in turn."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context

    # Fitting

    @property
    def streams(self) -> bool:
        """Whether it also learns from ``TrainingData.more``, the images that do not fit in memory."""
        return False

    def fit(self, data: TrainingData, engine: Engine) -> None:
        """Learns from ``data``, which is on the CPU."""

    def cross_fit(self, data: TrainingData, parts: Tensor, engine: Engine) -> Sequence[Backend]:
        """Fits itself on all the data, and returns for each of the images' ``parts`` (N,) a copy fitted without it."""
        copies = [deepcopy(self) for _ in range(int(parts.max()) + 1)]
        for part, copy in enumerate(copies):
            validate = partial(copy.eer_on, data.among(parts == part).thinned(5000))
            copy.fit(data.among(parts != part), engine.with_validation(f"without_part_{part}", validate))
        self.fit(data, engine)
        return copies

    def of_population(
        self, embeddings: Tensor | None, features: Tensor, parts: Tensor
    ) -> tuple[Backend, Sequence[Backend]]:
        """A back end fitted on N images with no genuine pair, and for each of their ``parts`` (N,) one without it."""
        if self.learns:
            raise InputError(NEEDS_REPEATS)
        return self, [self] * len(parts.unique())

    def score_data(self, data: TrainingData) -> Tensor:
        """The scores (T,) of the pairs in ``data``."""
        probes = take(self.encode(data.embeddings, data.features, "probe"), data.pairs.probes)
        gallery = take(self.encode(data.embeddings, data.features, "gallery"), data.pairs.gallery)
        return self.compare(list(data.pairs.scores.unbind(1)), Pairs(probes, gallery, crossed=False))

    @torch.no_grad()
    def eer_on(self, data: TrainingData) -> float:
        """The equal error rate on the pairs in ``data``, or NaN if they lack a class."""
        classes = data.pairs.scored(self.score_data(data)).classes
        return eer(*classes) if all(map(len, classes)) else torch.nan

    # Scoring

    @property
    def inner_product(self) -> bool:
        """Whether the score is the inner product of the codes ``vector``, so that no matcher need run."""
        return False

    @property
    def pools(self) -> bool:
        """Whether it trains on single images and has its own :meth:`pool`, rather than taking a template's mean."""
        return type(self).pool is not Backend.pool

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        """The codes of N images, each from its own row alone."""
        return {}

    def encode_and_assess(
        self, embeddings: Tensor | None, features: Tensor, side: Side
    ) -> tuple[Codes, Assessment | None]:
        """:meth:`encode`, and how familiar the embeddings are, if it can tell."""
        return self.encode(embeddings, features, side), None

    def pool(
        self, embeddings: Tensor | None, features: Tensor, templates: Templates, side: Side
    ) -> tuple[Codes, Assessment | None]:
        """The codes of T templates, from their N images; and how familiar each of those images is, if it can tell."""
        raise NotImplementedError

    @property
    def sides_agree(self) -> bool:
        """Whether :meth:`as_probes` is its own and exact, so that an image need not be encoded for each side."""
        return type(self).as_probes is not Backend.as_probes and not self.context.sided

    def as_probes(self, gallery: Codes) -> Codes:
        """The codes that enrolled images would have as probes, so that a gallery can be compared with itself."""
        return gallery

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        """The scores of ``pairs``, from their codes and from each matcher's ``scores`` of them."""
        return pairs.dot("vector")

    # Diagnostics

    @property
    def judges_quality(self) -> bool:
        """Whether it has a :meth:`quality`."""
        return type(self).quality is not Backend.quality

    @property
    def labels_quality(self) -> bool:
        """Whether it has :meth:`quality_labels`."""
        return type(self).quality_labels is not Backend.quality_labels

    def quality_labels(self, data: TrainingData) -> Tensor:
        """The quality (N,) that it would learn for each image of ``data``, or NaN, which a report then shows."""
        raise NotImplementedError

    def quality(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        """The quality (N,) of each image; higher is better."""
        raise InputError("this model's method has no notion of quality; train method=bilinear or a Bayesian network")

    def infer(self, scores: Tensor, probe_features: Tensor, gallery_features: Tensor) -> Inference:
        """The match and both qualities of N pairs, from the matcher's ``scores`` (N,) and each side's features."""
        raise InputError("only the Bayesian networks infer a pair's qualities; train method=bn_discrete, for one")

    def diagnose(self, features: Tensor, pairs: PairList) -> Diagnosis:
        """What it alone can tell a report of ``pairs``, with their matchers' scores, of images with ``features``."""
        return Diagnosis()

    # Adaptation

    @property
    def adapts(self) -> bool:
        """Whether it can be :meth:`adapted`. Any other back end is only calibrated anew."""
        return type(self).adapted is not Backend.adapted

    def has_drifted(self, embeddings: Tensor | None, features: Tensor) -> bool:
        """Whether these images are, on the whole, unlike those that it was fitted on."""
        return True

    def adapted(
        self, embeddings: Tensor | None, features: Tensor, people: Tensor, parts: Tensor, ignored: list[int]
    ) -> tuple[Backend, Sequence[Backend]]:
        """A copy for images like these N, and for each of their ``parts`` (N,) one that was adapted without it.

        Args:
            people: (N,) a number for each person. One number for all stands for a population of different people.
            ignored: The numbers of the features that mean something else on another camera.
        """
        raise NotImplementedError


def required(embeddings: Tensor | None) -> Tensor:
    """``embeddings``, for a back end that cannot work on scores alone."""
    if embeddings is None:
        raise InputError("this method needs embeddings; give them with data.path=")
    return embeddings


def logistic_loss(ratios: Tensor, pairs: PairList) -> Tensor:
    """The class-balanced cross-entropy of log-likelihood ``ratios`` (T,) of ``pairs``."""
    return (pairs.weights * nn.functional.softplus(torch.where(pairs.genuine, -ratios, ratios))).sum()
