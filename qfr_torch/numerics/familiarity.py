"""How far a point is like the bulk of some data."""

import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.numerics.moments import covariance, identity, inverse_root
from qfr_torch.numerics.state import unfitted

_INSIDE = 0.99
"""The share of the data that lies within a radius of 1."""
_ADDED_VARIANCE = 0.02
"""Added to every variance, lest a slight break in the correlation of two columns make a point strange."""


class Familiarity(nn.Module):
    r"""1 inside the ellipsoid that holds 99% of the fitted values, and :math:`\exp(-((r - 1) / w)^3)` outside it.

    :math:`r` is the Mahalanobis distance, in units of the ellipsoid's own, and :math:`w` is ``width``.
    """

    def __init__(self) -> None:
        super().__init__()
        self.whitening, self.offset, self.width = unfitted(), unfitted(), unfitted()

    def fit(self, values: Tensor, width: float) -> None:
        """Learns from ``values`` (N, F), whose columns have about unit variance or none."""
        size, centre = values.shape[1], values.mean(0)
        whitening = identity(size, values)
        if size:
            whitening = inverse_root(covariance(values) + _ADDED_VARIANCE * whitening)
        radius = ((values - centre) @ whitening).norm(dim=1).quantile(_INSIDE).clamp_min(1)
        # A point that was not in the fit lies further out, by Sherman and Morrison's formula. That shows among a few.
        radius = radius / (1 - radius.square() / len(values)).clamp_min(0.25).sqrt()
        self.whitening, self.offset = whitening / radius, -whitening @ centre / radius
        self.width = values.new_tensor(width)

    def forward(self, values: Tensor) -> Tensor:
        """The familiarity (..., 1) of ``values`` (..., F)."""
        radii = F.linear(values, self.whitening, self.offset).norm(dim=-1, keepdim=True)
        return ((1 - radii).clamp_max(0) / self.width).pow(3).exp()
