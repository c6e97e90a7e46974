"""What every back end does."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from qfr_torch.backends.engine import Engine
from qfr_torch.backends.evidence import Evidence
from qfr_torch.codes import Codes, Pairs, Side, take
from qfr_torch.errors import InputError
from qfr_torch.evaluation.metrics import eer
from qfr_torch.templates import Templates


@dataclass(frozen=True)
class Context:
    """What lies before a back end.

    Attributes:
        matchers: How many scores a pair has.
        cosine: Whether the one score is the cosine of the embeddings, so that the back end may work on those instead.
        sided: Whether probes and gallery entries are different kinds of image.
    """

    matchers: int = 1
    cosine: bool = True
    sided: bool = False


class Backend(nn.Module):
    """Turns the matchers' scores, and what is known of each image, into the final score.

    A back end is built from its options alone. Fitting, or a checkpoint, gives its tensors their shapes.
    """

    calibrated: ClassVar[bool] = True
    """Whether its score is meant as a log-likelihood ratio, which an affine calibration then makes true."""
    calibrates_itself: ClassVar[bool] = False
    """Whether its own cross-fit has done that already."""
    learns: ClassVar[bool] = True
    fuses: ClassVar[bool] = False
    """Whether it takes several matchers."""
    needs_features: ClassVar[bool] = False
    reads_embeddings: ClassVar[bool] = False
    """Whether it learns from the embeddings themselves where it can."""
    judges_quality: ClassVar[bool] = False
    most_parts: ClassVar[int] = 4
    """Into how many parts the people are divided, to be held out in turn."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context

    @property
    def inner_product(self) -> bool:
        """Whether the score is the inner product of the codes ``vector``, so that no matcher need run."""
        return False

    @property
    def pools(self) -> bool:
        """Whether it trains on single images and has its own :meth:`pool`, rather than taking a template's mean."""
        return False

    def fit(self, evidence: Evidence, engine: Engine) -> None:
        """Learns from ``evidence``, which is on the CPU."""

    def cross_fit(self, evidence: Evidence, parts: Tensor, engine: Engine) -> list[Backend]:
        """Fits itself on all the evidence, and returns for each of the images' ``parts`` a copy fitted without it."""
        copies = [deepcopy(self) for _ in range(int(parts.max()) + 1)]
        for part, copy in enumerate(copies):
            validate = partial(copy.error, evidence.among(parts == part).thinned(5000))
            copy.fit(evidence.among(parts != part), engine.watching(f"without_part_{part}", validate))
        self.fit(evidence, engine)
        return copies

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        """The codes of N images, each from its own row alone."""
        return {}

    def pool(self, embeddings: Tensor | None, features: Tensor, templates: Templates, side: Side) -> Codes:
        """The codes of T templates, from their N images."""
        raise NotImplementedError

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        """The scores of ``pairs``, from each matcher's."""
        return pairs.dot("vector")

    def quality(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        """The quality (N,) of each image; higher is better."""
        raise InputError("this model's method has no notion of quality; train method=bilinear or a Bayesian network")

    def trust(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        """How far (N,) each image is treated as one of the training kind, from 0 to 1; NaN if there is no telling."""
        return features.new_full((len(features),), torch.nan)

    def score_evidence(self, evidence: Evidence) -> Tensor:
        """The scores (T,) of the pairs in ``evidence``."""
        probes = take(self.encode(evidence.embeddings, evidence.features, "probe"), evidence.probes)
        gallery = take(self.encode(evidence.embeddings, evidence.features, "gallery"), evidence.gallery)
        return self.compare(list(evidence.scores.unbind(1)), Pairs(probes, gallery, crossed=False))

    @torch.no_grad()
    def error(self, evidence: Evidence) -> float:
        """The EER on ``evidence``, or NaN if it lacks a class."""
        scores, genuine = self.score_evidence(evidence), evidence.genuine
        return eer(scores[genuine], scores[~genuine]) if 0 < genuine.sum() < len(genuine) else torch.nan


def required(embeddings: Tensor | None) -> Tensor:
    """``embeddings``, for a back end that cannot work on scores alone."""
    if embeddings is None:
        raise InputError("this method needs embeddings; give them with data.path=")
    return embeddings


def logistic_loss(ratios: Tensor, evidence: Evidence) -> Tensor:
    """The class-balanced cross-entropy of log-likelihood ``ratios`` (T,)."""
    return (evidence.weights * nn.functional.softplus(torch.where(evidence.genuine, -ratios, ratios))).sum()
