"""Whitened principal components."""

from torch import Tensor

from qfr_torch.numerics.components import PrincipalComponents
from qfr_torch.projections.base import Projection


class Eigenfaces(Projection):
    """Whitened PCA, for a back end that learns from the people itself and would be misled by an LDA fitted on them.

    It keeps at most ``components``, and a third as many as there are images: later axes fit only the training images.
    """

    def __init__(self, components: int = 300) -> None:
        super().__init__()
        self.components = components

    def fit(self, values: Tensor, people: Tensor) -> None:
        principal = PrincipalComponents(most=min(self.components, max(len(values) // 3, 2)))
        principal.fit(values)
        deviations = principal(values).std(0).clamp_min(1e-12)
        self.mean, self.axes = principal.mean, principal.axes / deviations[:, None]
