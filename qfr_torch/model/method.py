"""A method: which stage of each kind, with which options, as plain data that a model file can hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qfr_torch.backends import BACKENDS
from qfr_torch.backends.base import Backend, Context
from qfr_torch.base.errors import look_up
from qfr_torch.matchers import MATCHERS, Matcher
from qfr_torch.metrics.summary import DEFAULT_FMR
from qfr_torch.projections import PROJECTIONS, Projection
from qfr_torch.quality import SOURCES
from qfr_torch.quality.features import QualityFeatures


@dataclass(frozen=True)
class Stage:
    """The ``name`` of a class in its registry, and its constructor's ``options``. A file can name no other code."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Method:
    """The stages of a model.

    Attributes:
        matchers, projection: There are none where black boxes give the scores.
        sources: Of the quality features.
        squares: Whether each feature's square is a feature too.
        client_thresholds: Whether each gallery entry has a threshold of its own (Sadeghi and Kittler 2006).
        black_boxes: The names of the matchers whose scores are given.
        sided: Whether probes and gallery entries are different kinds of image.
        fmr: The false match rate that the model is trained for.
        labelled: Whether labels gave the genuine pairs that it was calibrated on. If not, its score is no likelihood
            ratio, and no rate of false rejections is known.
    """

    name: str
    backend: Stage
    matchers: tuple[Stage, ...] = ()
    projection: Stage | None = None
    sources: tuple[Stage, ...] = ()
    squares: bool = False
    client_thresholds: bool = False
    black_boxes: tuple[str, ...] = ()
    sided: bool = False
    fmr: float = DEFAULT_FMR
    labelled: bool = True

    @property
    def matcher_names(self) -> tuple[str, ...]:
        """A name for each score that the back end gets."""
        return self.black_boxes or tuple(matcher.name for matcher in self.matchers)

    @property
    def context(self) -> Context:
        """What the front end gives the back end."""
        cosine = self.matchers == (Stage("cosine"),) and not self.client_thresholds
        return Context(len(self.matcher_names), cosine, self.sided, self.labelled)

    def build_projection(self) -> Projection | None:
        """A new, unfitted projection, if the method has one."""
        stage = self.projection
        return None if stage is None else look_up(PROJECTIONS, "projection", stage.name)(**stage.options)

    def build_features(self, measures: Sequence[str]) -> QualityFeatures:
        """New, unfitted quality features, for samples whose own features have the names ``measures``."""
        sources = [(each.name, look_up(SOURCES, "quality source", each.name)(**each.options)) for each in self.sources]
        return QualityFeatures(sources, self.squares, measures)

    def build_matchers(self) -> list[Matcher]:
        """New, unfitted matchers."""
        return [look_up(MATCHERS, "matcher", stage.name)(**stage.options) for stage in self.matchers]

    def build_backend(self) -> Backend:
        """A new, unfitted back end."""
        return look_up(BACKENDS, "back end", self.backend.name)(self.context, **self.backend.options)

    def stored(self) -> dict[str, Any]:
        """The method as a model file holds it. A stage is its name and its options."""
        return {
            "name": self.name,
            "backend": (self.backend.name, self.backend.options),
            "matchers": [(stage.name, stage.options) for stage in self.matchers],
            "projection": self.projection and (self.projection.name, self.projection.options),
            "sources": [(stage.name, stage.options) for stage in self.sources],
            "squares": self.squares,
            "client_thresholds": self.client_thresholds,
            "black_boxes": list(self.black_boxes),
            "sided": self.sided,
            "fmr": self.fmr,
            "labelled": self.labelled,
        }

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> Method:
        """The reverse of :meth:`stored`."""
        return Method(
            name=stored["name"],
            backend=Stage(*stored["backend"]),
            matchers=tuple(Stage(*stage) for stage in stored["matchers"]),
            projection=stored["projection"] and Stage(*stored["projection"]),
            sources=tuple(Stage(*stage) for stage in stored["sources"]),
            squares=stored["squares"],
            client_thresholds=stored["client_thresholds"],
            black_boxes=tuple(stored["black_boxes"]),
            sided=stored["sided"],
            fmr=stored["fmr"],
            labelled=stored["labelled"],
        )
