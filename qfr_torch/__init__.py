"""Quality-aware face verification.

The public names load on first use, so that ``qfr --help`` imports no torch and serving imports no Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qfr_torch import metrics as metrics
    from qfr_torch.base.errors import InputError as InputError
    from qfr_torch.data.comparisons import Comparisons as Comparisons
    from qfr_torch.data.samples import Samples as Samples
    from qfr_torch.matchers.gradient import GradientDirection as GradientDirection
    from qfr_torch.model.gallery import Gallery as Gallery
    from qfr_torch.model.verifier import Verifier as Verifier
    from qfr_torch.people.clustering import cluster as cluster
    from qfr_torch.quality.separation import snms_quality as snms_quality
    from qfr_torch.training.adaptation import adapt as adapt
    from qfr_torch.training.fitting import fit as fit
    from qfr_torch.vision.reader import PhotoReader as PhotoReader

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
__all__ = [*_HOMES, "metrics"]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("qfr_torch.metrics")
    if name in _HOMES:
        return getattr(import_module(f"qfr_torch.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
