"""The methods that can be named: the files in ``conf/method``, and any registered back end that no file uses."""

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, cast

from omegaconf import OmegaConf

from qfr_torch.backends import BACKENDS
from qfr_torch.backends.base import Backend

DEFAULT_METHOD = "bilinear"


@dataclass
class Features:
    """The names of the ``sources`` of quality features, and whether to add the features' ``squares``."""

    sources: list[str] = field(default_factory=list)
    squares: bool = False


@dataclass
class MethodFile:
    """A file in ``conf/method``. A stage is written as its ``name`` beside its options.

    Attributes:
        fallback_features: The sources to use if the data has nothing for those.
        thresholds: ``global`` or ``client``.
        black_box: Whether any matcher will do, a black box among them, in place of its own ``matchers``.
        projection_of_pixels: The projection to use, if it has none, where the embeddings are pixels.
    """

    name: str
    backend: dict[str, Any]
    matchers: list[dict[str, Any]] = field(default_factory=lambda: [{"name": "cosine"}])
    projection: dict[str, Any] | None = None
    features: Features = field(default_factory=Features)
    fallback_features: list[str] = field(default_factory=list)
    thresholds: str = "global"
    black_box: bool = True
    projection_of_pixels: str = "lda"


def known_methods() -> dict[str, dict[str, Any]]:
    """The content of each method's file, by name."""
    return _files() | methods_without_files()


def methods_without_files() -> dict[str, dict[str, Any]]:
    """A method for each back end from outside this package. It reads the features that the default method does."""
    used = {content["backend"]["name"] for content in _files().values()}
    return {
        name: {
            "name": name,
            "backend": {"name": name},
            "features": _files()[DEFAULT_METHOD]["features"] if backend.reads_features else {},
            "black_box": backend.inner_product is Backend.inner_product,
        }
        for name, backend in BACKENDS.items()
        if name not in used
    }


@cache
def _files() -> dict[str, dict[str, Any]]:
    found = sorted((files("qfr_torch.conf") / "method").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".yaml"): cast(
            dict[str, Any], OmegaConf.to_container(OmegaConf.create(file.read_text("utf-8")))
        )
        for file in found
        if file.name.endswith(".yaml")
    }
