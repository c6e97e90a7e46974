"""Covariances within and between people, whitening, ridge regression, and the log-densities of Gaussians."""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn

from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.state import unfitted

_PENALTIES = [10 ** (step / 4) for step in range(-12, 13)]
"""In units of the inputs' mean sum of squares."""
_PARAMETER_COST = 1.4
"""Plain generalised cross-validation now and then smooths far too little, so each parameter counts as more than one."""


def identity(size: int, like: Tensor) -> Tensor:
    """The identity matrix, of the type and on the device of ``like``."""
    return torch.eye(size, dtype=like.dtype, device=like.device)


def covariance(values: Tensor) -> Tensor:
    """The (d, d) covariance of the rows, which is zero for a single row."""
    return gram(values - values.mean(0)) / max(len(values) - 1, 1)


@dataclass(frozen=True)
class Scatter:
    """Float64 sums on the CPU, from which the covariances within and between people follow. Those of different people
    add up.

    Attributes:
        residuals, mean_squares: (d, d) the summed outer products of each row less its person's mean, and of those
            means.
        mean_sum, total: (d,) the sums of the people's means, and of the rows.
        counts: (4,) the sums over the people of their number of rows to the powers −1, 0, 1 and 2.
    """

    residuals: Tensor
    mean_squares: Tensor
    mean_sum: Tensor
    total: Tensor
    counts: Tensor

    @staticmethod
    def of(values: Tensor, people: Tensor) -> "Scatter":
        """The sums of ``values`` (N, d), which are computed on their device."""
        means, sizes, places = group_means(values, people.to(values.device))
        residuals, centre = means[places].sub_(values), means.mean(0)
        sums = gram(residuals), gram(means - centre), centre, sizes.to(means) @ (means - centre), sizes
        within, between, centre, offset, sizes = (each.cpu().double() for each in sums)
        counts = torch.stack([(sizes**power).sum() for power in (-1, 0, 1, 2)])
        return Scatter(
            within,
            between + len(means) * centre.outer(centre),
            len(means) * centre,
            offset + len(values) * centre,
            counts,
        )

    def __add__(self, other: "Scatter") -> "Scatter":
        return Scatter(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def freedom(self) -> int:
        """The rows less the people."""
        return int(self.counts[2] - self.counts[1])

    @property
    def within(self) -> Tensor:
        """The covariance within people."""
        return self.residuals / max(self.freedom, 1)

    @property
    def between(self) -> Tensor:
        """The covariance of the people's means."""
        return (self.mean_squares - self.mean_sum.outer(self.mean_sum) / self.counts[1]) / max(
            int(self.counts[1]) - 1, 1
        )

    @property
    def mean(self) -> Tensor:
        """That of the rows."""
        return self.total / self.counts[2]


def gram(values: Tensor) -> Tensor:
    """The (d, d) sums of products of the columns of ``values`` (N, d)."""
    return values.T @ values


def within_between(values: Tensor, people: Tensor) -> tuple[Tensor, Tensor]:
    """The covariance (d, d) of ``values`` (N, d) within their ``people`` (N,), and that of the people's means."""
    scatter = Scatter.of(values, people)
    return scatter.within.to(values), scatter.between.to(values)


def shrink(matrix: Tensor, amount: float | Tensor, variance: Tensor | None = None) -> Tensor:
    """A covariance moved by ``amount`` toward the sphere of this ``variance``: by default its own mean, or a tiny
    one."""
    variance = matrix.diagonal().mean() if variance is None else variance
    return (1 - amount) * matrix + amount * variance.clamp_min(1e-20) * identity(len(matrix), matrix)


def inverse_root(matrix: Tensor) -> Tensor:
    """The symmetric inverse square root of a covariance, which whitens it."""
    variances, axes = torch.linalg.eigh(matrix)
    return axes * variances.clamp_min(1e-10 * variances[-1]).rsqrt() @ axes.T


def symmetric_root(factor: Tensor) -> Tensor:
    """The symmetric matrix that gives the same inner products as the rows of ``factor`` do."""
    _, scales, axes = torch.linalg.svd(factor)
    return axes.T * scales @ axes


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


def ridge(inputs: Tensor, targets: Tensor, freedom: int) -> Tensor:
    """The weights (F, K) from centred ``inputs`` (N, F) to centred ``targets`` (N, K), by generalised cross-validation.

    ``freedom`` is N less the number of means that centring took out.
    """
    energy = targets.square().sum().double()
    return ridge_of_sums((inputs.T @ inputs).double(), (inputs.T @ targets).double(), energy, freedom).to(inputs)


def ridge_of_sums(squares: Tensor, crossed: Tensor, energy: Tensor, freedom: int) -> Tensor:
    """:func:`ridge` from the inputs' sums of ``squares`` (F, F), those ``crossed`` with the targets, and the targets'
    ``energy``."""
    energies, axes = torch.linalg.eigh(squares)
    energies, products = energies.clamp_min(0), axes.T @ crossed
    penalties = (energies.mean() + 1e-9) * energies.new_tensor(_PENALTIES)[:, None]
    damped = energies + penalties
    explained = ((damped + penalties) / damped.square()) @ products.square().sum(1)
    spare = (freedom - _PARAMETER_COST * (energies / damped).sum(1)).clamp_min(1e-6)
    best = ((energy - explained) / spare.square()).argmin()
    return axes @ (products / damped[best, :, None])


def parabola(deviation: Tensor, log_weight: Tensor | float = 0.0) -> Tensor:
    """The peak and the curvature (2, ...) of a weighted Gaussian's log-density, which a kernel should not recompute."""
    return torch.stack([log_weight - deviation.log() - math.log(2 * math.pi) / 2, -0.5 / deviation.square()])


def on_parabola(residual: Tensor, shape: Tensor) -> Tensor:
    """The log-density at ``residual`` from the mean, given its :func:`parabola`."""
    return (residual * residual * shape[1]).add_(shape[0])


def log_normal(value: Tensor, mean: Tensor, deviation: Tensor, log_weight: Tensor | float = 0.0) -> Tensor:
    """The log-density of a Gaussian, times a weight."""
    return on_parabola(value - mean, parabola(deviation, log_weight))
