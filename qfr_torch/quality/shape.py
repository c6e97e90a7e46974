"""Shape coefficients of a point distribution model (Ozay et al. 2009, Eq. 11)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.numerics.components import PrincipalComponents
from qfr_torch.numerics.state import unfitted
from qfr_torch.quality.sources import QualitySource


def procrustes(shapes: Tensor, target: Tensor) -> Tensor:
    """``shapes`` (N, L, 2) centred, scaled to unit size and turned to lie closest to the centred ``target`` (L, 2)."""
    centred = shapes - shapes.mean(1, keepdim=True)
    quarter_turn = torch.stack([-centred[..., 1], centred[..., 0]], -1)
    cosine, sine = ((part * target).sum((1, 2), keepdim=True) for part in (centred, quarter_turn))
    return F.normalize((cosine * centred + sine * quarter_turn).flatten(1)).view(shapes.shape)


class Shape(QualitySource):
    """Generalised Procrustes alignment of the landmarks, then the components that hold so much of their variance."""

    column = "landmarks"

    def __init__(self, shape_energy: float = 0.9) -> None:
        super().__init__()
        self.mean_shape = unfitted()
        self.components = PrincipalComponents(shape_energy)

    def applies(self, values: Tensor, projected: bool) -> bool:
        """Two points have no shape: alignment leaves nothing of them."""
        return values.shape[1] > 2

    def fit(self, values: Tensor) -> None:
        self.mean_shape = (values - values.mean(1, keepdim=True)).mean(0)
        for _ in range(5):
            self.mean_shape = procrustes(values, self.mean_shape).mean(0)
        self.components.fit(procrustes(values, self.mean_shape).flatten(1))

    def forward(self, values: Tensor) -> Tensor:
        return self.components(procrustes(values, self.mean_shape).flatten(1))
