"""Log-densities of Gaussians, in a form that a fused kernel evaluates with two multiplications."""

import math

import torch
from torch import Tensor


def parabola(deviation: Tensor, log_weight: Tensor | float = 0.0) -> Tensor:
    """The peak and the curvature (2, ...) of a weighted Gaussian's log-density, which a kernel should not recompute."""
    return torch.stack([log_weight - deviation.log() - math.log(2 * math.pi) / 2, -0.5 / deviation.square()])


def on_parabola(residual: Tensor, shape: Tensor) -> Tensor:
    """The log-density at ``residual`` from the mean, given its :func:`parabola`."""
    return (residual * residual * shape[1]).add_(shape[0])


def log_normal(value: Tensor, mean: Tensor, deviation: Tensor, log_weight: Tensor | float = 0.0) -> Tensor:
    """The log-density of a Gaussian, times a weight."""
    return on_parabola(value - mean, parabola(deviation, log_weight))
