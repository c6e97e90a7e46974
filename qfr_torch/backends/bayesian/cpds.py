"""The conditional distributions of the Bayesian network (Ozay et al. 2009, Section 3.2).

Each has a differentiable ``log_prob``, a weak ``log_prior`` on its parameters, and ``maximise``, which sets the
parameters that maximise the sum of the two over weighted cases.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.numerics.moments import covariance, identity, log_normal
from qfr_torch.numerics.state import parameter

_RIDGE = 1.0
"""The precision of the prior on the weights of standardised features, in images."""
_PSEUDO_CASES = 0.25
"""Cases with the whole class's mean and variance that join every state pair, which pools the ones that have few."""
_VARIANCE_FLOOR = 1e-4
"""Added to every variance of standardised scores and qualities."""


def expected_log_normal(value: Tensor, mean: Tensor, deviation: Tensor, variance: Tensor | float = 0.0) -> Tensor:
    """The mean of :func:`log_normal` over values spread by ``variance``, and by the floor, around ``value``."""
    return log_normal(value, mean, deviation) - (variance + _VARIANCE_FLOOR) / (2 * deviation.square())


class FeaturePrior(nn.Module):
    """The multivariate Gaussian :math:`p(f)`."""

    def __init__(self) -> None:
        super().__init__()
        self.mean, self.root = parameter(0), parameter(0)

    def maximise(self, features: Tensor) -> None:
        """Fits ``features`` (N, F)."""
        floor = _VARIANCE_FLOOR * identity(features.shape[1], features)
        self.mean = nn.Parameter(features.mean(0))
        self.root = nn.Parameter(torch.linalg.cholesky(covariance(features) + floor).contiguous())

    def log_prob(self, features: Tensor) -> Tensor:
        """(N,) log-densities."""
        return torch.distributions.MultivariateNormal(self.mean, scale_tril=self.root).log_prob(features)


class SoftmaxQuality(nn.Module):
    r""":math:`p(q = k \mid f) \propto \exp(W_k f + b_k)` (Eq. 8)."""

    def __init__(self, features: int, states: int) -> None:
        super().__init__()
        self.weights = parameter(features + 1, states)

    def log_prob(self, features: Tensor) -> Tensor:
        """(N, K) log-probabilities of the states."""
        return torch.addmm(self.weights[-1], features, self.weights[:-1]).log_softmax(1)

    def log_prior(self) -> Tensor:
        return -_RIDGE / 2 * self.weights.square().sum()

    @torch.no_grad()
    def maximise(self, features: Tensor, counts: Tensor) -> None:
        """Fits ``counts`` (N, K) of each image's states, by Newton steps that never lower the objective."""
        inputs, totals = F.pad(features, (0, 1), value=1), counts.sum(1, keepdim=True)

        def objective() -> Tensor:
            return (counts * self.log_prob(features)).sum() + self.log_prior()

        for _ in range(50):
            before, chances = objective(), self.log_prob(features).exp()
            gradient = inputs.T @ (counts - totals * chances) - _RIDGE * self.weights
            spread = (inputs[:, :, None] * chances[:, None]).flatten(1)
            diagonal = torch.diag_embed(((totals * spread).T @ inputs).view(*gradient.shape, -1).mT).permute(0, 2, 1, 3)
            curvature = diagonal.reshape(spread.shape[1], -1) - (totals * spread).T @ spread
            curvature.diagonal().add_(_RIDGE)
            step = torch.linalg.solve(curvature, gradient.flatten()).view_as(gradient)
            if (step * gradient).sum() < 1e-10 * totals.sum():
                return
            self.weights.add_(step)
            while objective() < before and step.abs().max() > 1e-12:
                step /= 2
                self.weights.sub_(step)


class GaussianQuality(nn.Module):
    r""":math:`p(q \mid f) = \mathcal N(\bar q + W f, \sigma^2)` (Eq. 7)."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weights = parameter(features + 1)
        self.log_deviation = parameter()

    def mean(self, features: Tensor) -> Tensor:
        """(N,) expected qualities."""
        return features @ self.weights[:-1] + self.weights[-1]

    def log_prob(self, quality: Tensor, features: Tensor) -> Tensor:
        """(N,) log-densities."""
        return log_normal(quality, self.mean(features), self.log_deviation.exp())

    def log_prior(self) -> Tensor:
        return _regression_prior(self.weights, self.log_deviation, _RIDGE)

    @torch.no_grad()
    def maximise(self, features: Tensor, counts: Tensor, sums: Tensor, squares: Tensor) -> None:
        """Fits each image's weighted ``counts`` (N,), ``sums`` and ``squares`` of its quality."""
        inputs = F.pad(features, (0, 1), value=1)
        moments = (inputs.T * counts) @ inputs, inputs.T @ sums, squares.sum(), counts.sum()
        self.weights[:], self.log_deviation[...] = _regress(*moments, _RIDGE)


class TabularScore(nn.Module):
    r""":math:`p(s \mid match, q_p, q_g)`: a Gaussian for each of 2 × K × K states, symmetric if ``tied``."""

    def __init__(self, states: int, tied: bool) -> None:
        super().__init__()
        self.tied = tied
        self.means = parameter(2, states, states)
        self.log_deviations = parameter(2, states, states)

    def gaussians(self) -> tuple[Tensor, Tensor]:
        """The means and deviations, (2, K, K)."""
        return self._tie(self.means), self._tie(self.log_deviations).exp()

    def log_prob(self, scores: Tensor) -> Tensor:
        """(2, K, K, T) log-densities of ``scores`` (T,)."""
        mean, deviation = self.gaussians()
        return log_normal(scores, mean[..., None], deviation[..., None])

    def log_prior(self, pooled: tuple[Tensor, Tensor]) -> Tensor:
        """The log-likelihood of pseudo-cases with each class's ``pooled`` mean and variance, (2, 1, 1)."""
        return _PSEUDO_CASES * expected_log_normal(pooled[0], *self.gaussians(), pooled[1]).sum()

    @torch.no_grad()
    def maximise(self, counts: Tensor, sums: Tensor, squares: Tensor, pooled: tuple[Tensor, Tensor]) -> None:
        """Fits the weighted ``counts``, ``sums`` and ``squares`` (2, K, K) of the scores in each state."""
        counts = self._tie(counts) + _PSEUDO_CASES
        mean = (self._tie(sums) + _PSEUDO_CASES * pooled[0]) / counts
        square = (self._tie(squares) + _PSEUDO_CASES * (pooled[0].square() + pooled[1] + _VARIANCE_FLOOR)) / counts
        self.means[:], self.log_deviations[:] = mean, (square - mean.square()).log() / 2

    def _tie(self, table: Tensor) -> Tensor:
        return (table + table.mT) / 2 if self.tied else table


class LinearScore(nn.Module):
    r""":math:`p(s \mid match, q_p, q_g) = \mathcal N(\alpha + \beta_p q_p + \beta_g q_g, \sigma^2)`, for each class.

    If ``tied``, the two slopes are one.
    """

    def __init__(self, tied: bool) -> None:
        super().__init__()
        self.tied = tied
        self.weights = parameter(2, 2 if tied else 3)
        self.log_deviations = parameter(2)

    def coefficients(self) -> Tensor:
        r"""(2, 3): each class's :math:`\alpha, \beta_p, \beta_g`."""
        return self.weights @ self._basis()

    def log_prior(self) -> Tensor:
        return _regression_prior(self.weights, self.log_deviations, _VARIANCE_FLOOR)

    @torch.no_grad()
    def maximise(self, gram: Tensor, cross: Tensor, squares: Tensor) -> None:
        """Fits each class's weighted sums of x xᵀ (2, 3, 3), of x s (2, 3) and of s² (2,), where x = (1, q_p, q_g)."""
        basis = self._basis()
        moments = basis @ gram @ basis.T, cross @ basis.T, squares, gram[:, 0, 0]
        self.weights[:], self.log_deviations[:] = _regress(*moments, _VARIANCE_FLOOR)

    def _basis(self) -> Tensor:
        return self.weights.new_tensor([[1, 0, 0], [0, 1, 1]]) if self.tied else identity(3, self.weights)


def _regression_prior(weights: Tensor, log_deviation: Tensor, ridge: float) -> Tensor:
    """A ridge on the weights, and a floor on the variance, both relative to the noise."""
    return -((ridge * weights.square().sum(-1) + _PSEUDO_CASES) / (2 * log_deviation).exp()).sum() / 2


def _regress(gram: Tensor, cross: Tensor, squares: Tensor, count: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """The weights and log-deviation that maximise a linear Gaussian likelihood under :func:`_regression_prior`."""
    weights = torch.linalg.solve(gram + ridge * identity(gram.shape[-1], gram), cross[..., None])[..., 0]
    return weights, ((squares - (weights * cross).sum(-1) + _PSEUDO_CASES) / count.clamp_min(1e-6)).log() / 2
