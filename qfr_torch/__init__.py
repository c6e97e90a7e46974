"""Quality-aware face verification.

The public names load on first use, so that ``qfr --help`` imports no torch and serving imports no Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qfr_torch import metrics
    from qfr_torch.base.errors import InputError
    from qfr_torch.data.comparisons import Comparisons
    from qfr_torch.data.samples import Samples
    from qfr_torch.matchers.gradient import GradientDirection
    from qfr_torch.model.gallery import Gallery
    from qfr_torch.model.verifier import Verifier
    from qfr_torch.people.clustering import cluster
    from qfr_torch.quality.separation import snms_quality
    from qfr_torch.training.adaptation import adapt
    from qfr_torch.training.fitting import fit
    from qfr_torch.vision.reader import PhotoReader

__all__ = [
    "Comparisons",
    "Gallery",
    "GradientDirection",
    "InputError",
    "PhotoReader",
    "Samples",
    "Verifier",
    "adapt",
    "cluster",
    "fit",
    "metrics",
    "snms_quality",
]

_HOMES = {
    "Comparisons": "data.comparisons",
    "Gallery": "model.gallery",
    "GradientDirection": "matchers.gradient",
    "InputError": "base.errors",
    "PhotoReader": "vision.reader",
    "Samples": "data.samples",
    "Verifier": "model.verifier",
    "adapt": "training.adaptation",
    "cluster": "people.clustering",
    "fit": "training.fitting",
    "snms_quality": "quality.separation",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("qfr_torch.metrics")
    if name in _HOMES:
        return getattr(import_module(f"qfr_torch.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
