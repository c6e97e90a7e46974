"""Shape coefficients of a point distribution model (Ozay et al. 2009, Eq. 11)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.codes import unfitted
from qfr_torch.projection import PrincipalComponents


def procrustes(shapes: Tensor, target: Tensor) -> Tensor:
    """``shapes`` (N, L, 2) centred, scaled to unit size and turned to lie closest to the centred ``target`` (L, 2)."""
    centred = shapes - shapes.mean(1, keepdim=True)
    quarter_turn = torch.stack([-centred[..., 1], centred[..., 0]], -1)
    cosine, sine = ((part * target).sum((1, 2), keepdim=True) for part in (centred, quarter_turn))
    return F.normalize((cosine * centred + sine * quarter_turn).flatten(1)).view(shapes.shape)


class ShapeModel(nn.Module):
    """Generalised Procrustes alignment, then the principal components that hold ``energy`` of the variance."""

    def __init__(self, energy: float) -> None:
        super().__init__()
        self.mean_shape = unfitted()
        self.components = PrincipalComponents(energy)

    def fit(self, landmarks: Tensor) -> None:
        """Learns from ``landmarks`` (N, L, 2)."""
        self.mean_shape = (landmarks - landmarks.mean(1, keepdim=True)).mean(0)
        for _ in range(5):
            self.mean_shape = procrustes(landmarks, self.mean_shape).mean(0)
        self.components.fit(procrustes(landmarks, self.mean_shape).flatten(1))

    def forward(self, landmarks: Tensor) -> Tensor:
        """The coefficients (N, k)."""
        return self.components(procrustes(landmarks, self.mean_shape).flatten(1))
