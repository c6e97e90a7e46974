"""Affine maps to fewer dimensions, and principal components."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.numerics.product import product
from qfr_torch.numerics.state import unfitted

_LARGEST_EXACT = 1024
"""With more rows and more columns than this, an exact decomposition takes seconds, and a randomised one is used."""


class LinearMap(nn.Module):
    r""":math:`P^\top (x - \bar x)`, where the rows of ``axes`` (k, d) are the columns of :math:`P`."""

    def __init__(self) -> None:
        super().__init__()
        self.mean, self.axes = unfitted(), unfitted()

    def forward(self, values: Tensor) -> Tensor:
        """Maps ``values`` (N, d) to (N, k)."""
        return product(values - self.mean, self.axes)


class PrincipalComponents(LinearMap):
    """The leading components that hold the share ``energy`` of the variance, but no more than ``most`` of them."""

    def __init__(self, energy: float = 1.0, most: int = 300) -> None:
        super().__init__()
        self.energy, self.most = energy, most

    def fit(self, values: Tensor) -> None:
        """Learns from ``values`` (N, d)."""
        self.mean = values.mean(0)
        centred = values - self.mean
        if min(centred.shape) > _LARGEST_EXACT:
            variances, axes = leading_axes(centred, min(self.most + 20, *centred.shape))
        elif len(centred) < centred.shape[1]:
            variances, mixtures = torch.linalg.eigh(product(centred, centred).double())
            variances, axes = variances.flip(0), F.normalize(mixtures.flip(1).T.to(centred) @ centred)
        else:
            variances, axes = torch.linalg.eigh(centred.T.double() @ centred.double())
            variances, axes = variances.flip(0), axes.flip(1).T.to(centred)
        needed = variances.cumsum(0) - variances < self.energy * centred.square().sum()
        needed &= variances > 1e-6 * variances[0]
        self.axes = axes[: min(max(int(needed.sum()), 1), self.most)].contiguous()


def leading_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The sums of squares (count,) along about the leading axes (count, d), by randomised subspace iteration.

    This is Algorithm 5.1 of Halko et al. 2009. ``torch.svd_lowrank`` would draw from the caller's global generator.
    """
    wide = len(centred) < centred.shape[1]
    tall = centred.T if wide else centred
    start = torch.randn(tall.shape[1], count, dtype=tall.dtype, generator=torch.Generator().manual_seed(0))
    basis = torch.linalg.qr(tall @ start.to(tall)).Q
    for _ in range(2):
        basis = torch.linalg.qr(tall @ torch.linalg.qr(tall.T @ basis).Q).Q
    left, singular, right = torch.linalg.svd(basis.T @ tall, full_matrices=False)
    return singular.square(), (basis @ left).T if wide else right
