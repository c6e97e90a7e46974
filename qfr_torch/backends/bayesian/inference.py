"""Inference in the Bayesian network (Ozay et al. 2009, Eq. 9 and 10), as pure functions.

The first axis of a table is ``match``: 0 for an impostor and 1 for a genuine pair.
"""

from functools import reduce

import torch
from torch import Tensor

from qfr_torch.backends.findings import Inference
from qfr_torch.numerics.moments import log_normal, on_parabola


def infer_states(log_likelihood: Tensor, log_prior: Tensor) -> Inference:
    """From ``log_likelihood`` (2, K, K, N) of the score and states, and the roots' ``log_prior`` (2, N)."""
    joint = log_likelihood + log_prior[:, None, None]
    match, probe, gallery = torch.unravel_index(joint.flatten(0, 2).argmax(0), joint.shape[:3])
    posterior = joint.flatten(0, 2).softmax(0).view_as(joint)
    impostor, genuine = log_likelihood.logsumexp((1, 2))
    marginals = posterior[1].sum((0, 1)), posterior.sum((0, 2)).T, posterior.sum((0, 1)).T
    return Inference(match.bool(), probe, gallery, *marginals, genuine - impostor, joint.logsumexp((0, 1, 2)))


def mixture_ratio(
    scores: Tensor, probe: Tensor, gallery: Tensor, mean: Tensor, shape: Tensor, lowest: Tensor, tied: bool
) -> Tensor:
    """The log-likelihood ratio of ``scores``, given the probabilities (K, ...) of each side's states.

    ``mean`` (2, K, K) and the :func:`parabola` ``shape`` give the Gaussians. No score counts as under ``lowest``.
    The sums are unrolled, so that no K × K axis is ever stored, and ``tied`` states share their Gaussian.
    """
    states = range(len(probe))
    cells = [(i, j) for i in states for j in states if not (tied and j < i)]
    weights = [probe[i] * gallery[j] for i, j in cells]
    if tied:
        weights = [
            w if i == j else torch.addcmul(w, probe[j], gallery[i]) for w, (i, j) in zip(weights, cells, strict=True)
        ]
    scores = torch.maximum(scores, lowest)
    peaks, totals = [], []
    for match in (0, 1):
        densities = [on_parabola(scores - mean[match, i, j], shape[:, match, i, j]) for i, j in cells]
        peaks.append(reduce(torch.maximum, densities))
        terms = [weight * (density - peaks[-1]).exp() for weight, density in zip(weights, densities, strict=True)]
        totals.append(reduce(torch.add, terms))
    return peaks[1] - peaks[0] + (totals[1] / totals[0]).log()


def gaussian_ratio(scores: Tensor, probe: Tensor, gallery: Tensor, shape: Tensor, lowest: Tensor) -> Tensor:
    """The log-likelihood ratio where each class's score is Gaussian, with the mean ``probe + gallery`` (2, ...)."""
    scores = torch.maximum(scores, lowest)
    impostor, genuine = (on_parabola(scores - probe[match] - gallery[match], shape[:, match]) for match in (0, 1))
    return genuine - impostor


def condition_qualities(
    scores: Tensor, mean: Tensor, variance: Tensor, coefficients: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Conditions Gaussian qualities on a score that is linear in them.

    Args:
        scores: (...).
        mean, variance: (..., 2), the independent priors of the probe's and the gallery's quality.
        coefficients: (..., 3), the score's intercept and its two slopes.
        noise: (...), the score's deviation given both qualities.

    Returns:
        The log-density of the score (...), and the qualities' posterior mean (..., 2) and covariance (..., 2, 2).
    """
    slopes = coefficients[..., 1:]
    expected, link = coefficients[..., 0] + (slopes * mean).sum(-1), slopes * variance
    spread = noise.square() + (slopes * link).sum(-1)
    gain = link / spread[..., None]
    covariance = torch.diag_embed(variance) - gain[..., :, None] * link[..., None, :]
    return log_normal(scores, expected, spread.sqrt()), mean + gain * (scores - expected)[..., None], covariance
