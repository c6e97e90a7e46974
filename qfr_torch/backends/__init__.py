"""Back ends: from the matchers' scores and each image's quality to the final score."""

from qfr_torch.backends.base import Backend
from qfr_torch.backends.bayesian.continuous import ContinuousNetwork
from qfr_torch.backends.bayesian.discrete import DiscreteNetwork
from qfr_torch.backends.bilinear import Bilinear
from qfr_torch.backends.fusion import Fusion
from qfr_torch.backends.gating import Gating
from qfr_torch.backends.normalisation import QualityMeasureFunction, SymmetricNormalisation
from qfr_torch.backends.plda import TwoCovariance
from qfr_torch.backends.raw import Raw

BACKENDS: dict[str, type[Backend]] = {
    "raw": Raw,
    "snorm": SymmetricNormalisation,
    "qmf": QualityMeasureFunction,
    "plda": TwoCovariance,
    "discrete_network": DiscreteNetwork,
    "continuous_network": ContinuousNetwork,
    "gating": Gating,
    "fusion": Fusion,
    "bilinear": Bilinear,
}
