"""Fewer coordinates for very wide vectors, without throwing the rest of them away."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.numerics.components import leading_axes
from qfr_torch.numerics.product import product
from qfr_torch.numerics.state import unfitted

WIDEST = 1024
"""Beyond so many dimensions, a decomposition of a covariance takes longer than all the rest of a fit."""
_AXES, _MOST_ROWS = 512, 4000


class Subspace(nn.Module):
    """A vector's coordinates along the leading axes of some data, and last the length of what lies outside them.

    A fit can then shape the first, and scale the rest as a whole. Vectors of up to ``WIDEST`` are left as they are.
    """

    def __init__(self) -> None:
        super().__init__()
        self.basis = unfitted()

    @property
    def outside(self) -> int:
        """How many dimensions the last coordinate stands for; 0 if nothing is reduced."""
        return self.basis.shape[1] - len(self.basis) if len(self.basis) else 0

    def fit(self, vectors: Tensor) -> None:
        """Learns from ``vectors`` (N, d). They are not centred, so that their mean lies inside."""
        if vectors.shape[1] > WIDEST:
            few = vectors[:: -(-len(vectors) // _MOST_ROWS)]
            self.basis = leading_axes(few, min(_AXES, len(few)))[1].contiguous()

    def forward(self, vectors: Tensor) -> Tensor:
        """The coordinates (N, k + 1) of ``vectors`` (N, d)."""
        if not self.outside:
            return vectors
        inside = product(vectors, self.basis)
        rest = vectors.norm(dim=1, keepdim=True).square() - inside.norm(dim=1, keepdim=True).square()
        return torch.cat([inside, rest.clamp_min(1e-6).sqrt()], 1)

    def lift(self, changed: Tensor, coordinates: Tensor, vectors: Tensor) -> Tensor:
        """``vectors`` (N, d), once their ``coordinates`` are ``changed``."""
        if not self.outside:
            return changed
        gain = changed[:, -1:] / coordinates[:, -1:]
        return product((changed - gain * coordinates)[:, :-1], self.basis.T).addcmul_(vectors, gain)

    def axes(self, axes: Tensor) -> Tensor:
        """``axes`` (K, k + 1) of the coordinates as axes (K, d) of the vectors, less the part that is not linear."""
        return axes[:, :-1] @ self.basis if self.outside else axes

    def inside(self, coordinates: Tensor) -> Tensor:
        """``coordinates`` with the last set to zero, since no two vectors share its direction."""
        return F.pad(coordinates[:, :-1], (0, 1)) if self.outside else coordinates
