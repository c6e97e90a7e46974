"""A method: one of each stage, as plain data that a checkpoint can hold."""

from dataclasses import dataclass, field
from typing import Any

from qfr_torch.backends import BACKENDS, Backend
from qfr_torch.backends.base import Context
from qfr_torch.matchers import MATCHERS, Matcher
from qfr_torch.projection import PROJECTIONS, Eigenfaces, LinearDiscriminant


@dataclass
class Method:
    """Stages are named, with their options, and are only ever looked up in this package's own tables.

    Attributes:
        backend, matchers, projection: ``{"name": ..., **options}``. Where black boxes give the scores there are no
            matchers, and no projection.
        features: The options of the quality features.
        thresholds: ``global``, or ``client`` for paper 2's client-specific ones.
        black_boxes: The names of the matchers whose scores are given.
        sided: Whether probes and gallery entries are different kinds of image.
    """

    name: str
    backend: dict[str, Any]
    matchers: list[dict[str, Any]] = field(default_factory=list)
    projection: dict[str, Any] | None = None
    features: dict[str, Any] = field(default_factory=dict)
    thresholds: str = "global"
    black_boxes: list[str] = field(default_factory=list)
    sided: bool = False

    @property
    def matcher_names(self) -> list[str]:
        """A name for each score that the back end gets."""
        return self.black_boxes or [matcher["name"] for matcher in self.matchers]

    def build_projection(self) -> Eigenfaces | LinearDiscriminant | None:
        """A new, unfitted projection, if the method has one."""
        return None if self.projection is None else PROJECTIONS[self.projection["name"]](**_options(self.projection))

    def build_matchers(self) -> list[Matcher]:
        """New, unfitted matchers."""
        return [MATCHERS[matcher["name"]](**_options(matcher)) for matcher in self.matchers]

    def build_backend(self) -> Backend:
        """A new, unfitted back end."""
        cosine = self.matchers == [{"name": "cosine"}] and self.thresholds == "global"
        context = Context(len(self.matcher_names), cosine, self.sided)
        return BACKENDS[self.backend["name"]](context, **_options(self.backend))


def _options(stage: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in stage.items() if key != "name"}
