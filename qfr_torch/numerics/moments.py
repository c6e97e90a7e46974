"""Covariances within and between people, and the transforms that whiten them."""

import torch
from torch import Tensor, nn

from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.state import Stored, unfitted


def identity(size: int, like: Tensor) -> Tensor:
    """The identity matrix, of the type and on the device of ``like``."""
    return torch.eye(size, dtype=like.dtype, device=like.device)


def covariance(values: Tensor) -> Tensor:
    """The (d, d) covariance of the rows, which is zero for a single row."""
    centred = values - values.mean(0)
    return centred.T @ centred / max(len(values) - 1, 1)


def within_between(values: Tensor, people: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance (d, d) of ``values`` (N, d) within their ``people`` (N,), and that of the people's means."""
    means, _, places = group_means(values, people)
    residuals = values - means[places]
    return residuals.T @ residuals / max(len(values) - len(means), 1), covariance(means)


def shrink(matrix: Tensor, amount: float | Tensor) -> Tensor:
    """A covariance moved by ``amount`` toward the sphere of equal trace, or toward a tiny one if it is zero."""
    sphere = matrix.diagonal().mean().clamp_min(1e-20) * identity(len(matrix), matrix)
    return (1 - amount) * matrix + amount * sphere


def inverse_root(matrix: Tensor) -> Tensor:
    """The symmetric inverse square root of a covariance, which whitens it."""
    variances, axes = torch.linalg.eigh(matrix)
    return axes * variances.clamp_min(1e-10 * variances[-1]).rsqrt() @ axes.T


def discriminant_axes(within: Tensor, between: Tensor) -> tuple[Tensor, Tensor]:
    """The falling variances of ``between``, and axes (columns) that make it diagonal and ``within`` the identity."""
    whitening = inverse_root(within)
    variances, axes = torch.linalg.eigh(whitening @ between @ whitening)
    return variances.flip(0).clamp_min(0), whitening @ axes.flip(1)


def plda_weights(between: Tensor) -> Tensor:
    r"""PLDA's weight :math:`\sqrt{\psi / (1 + 2\psi)}` of each discriminant axis, from its variance ``between`` people.

    With both vectors scaled by it, their inner product is the cross term of the two-covariance likelihood ratio.
    """
    return (between / (1 + 2 * between)).sqrt()


class Standardiser(nn.Module):
    """Centres and scales each column. A column that was constant, or always missing, gives 0."""

    def __init__(self) -> None:
        super().__init__()
        self.centre, self.gain = unfitted(), unfitted()

    def stored(self) -> Stored:
        return {"centre": self.centre, "gain": self.gain}

    def fit(self, values: Tensor) -> None:
        """Learns from ``values`` (N, F), leaving out what is not finite."""
        values = values.double().where(values.isfinite(), torch.nan)
        centre = values.nanmean(0).nan_to_num()
        spread = (values - centre).square().nanmean(0).sqrt()
        self.centre = centre.float()
        self.gain = torch.where(spread > 1e-7 * centre.abs(), 1 / spread, 0).float()

    def forward(self, values: Tensor) -> Tensor:
        """Standardises ``values`` (..., F). NaN stays NaN."""
        return (values - self.centre) * self.gain
