"""Quality-aware face verification.

The public names load on first use, so that ``qfr --help`` imports no torch and serving imports no Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qfr_torch.comparisons import Comparisons
    from qfr_torch.errors import InputError
    from qfr_torch.evaluation import metrics
    from qfr_torch.gallery import Gallery
    from qfr_torch.matchers.gradient import GradientDirection
    from qfr_torch.quality.separation import snms_quality
    from qfr_torch.samples import Samples
    from qfr_torch.training.adaptation import adapt
    from qfr_torch.training.fitting import fit
    from qfr_torch.verifier import Verifier

__all__ = [
    "Comparisons",
    "Gallery",
    "GradientDirection",
    "InputError",
    "Samples",
    "Verifier",
    "adapt",
    "fit",
    "metrics",
    "snms_quality",
]

_HOMES = {
    "Comparisons": "comparisons",
    "Gallery": "gallery",
    "GradientDirection": "matchers.gradient",
    "InputError": "errors",
    "Samples": "samples",
    "Verifier": "verifier",
    "adapt": "training.adaptation",
    "fit": "training.fitting",
    "snms_quality": "quality.separation",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("qfr_torch.evaluation.metrics")
    if name in _HOMES:
        return getattr(import_module(f"qfr_torch.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
