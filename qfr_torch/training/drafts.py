"""A first model to cluster by, before anything is known of who is who."""

from statistics import NormalDist

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import Normal

from qfr_torch.backends.base import required
from qfr_torch.data.samples import Samples
from qfr_torch.metrics.distribution import Distribution
from qfr_torch.model.verifier import Verifier
from qfr_torch.training.method_files import DEFAULT_METHOD
from qfr_torch.training.options import configure
from qfr_torch.training.population import fit_population

_MOST_COMPARED = 1000
_MANY_GENUINE, _APART = 0.04, 1.8
"""Where this share of the pairs lies so many deviations above the rest, the images are mostly of a few people. What
tells those apart would be taken for the population's nuisance."""


def draft(samples: Samples, seed: int, device: torch.device) -> Verifier:
    """The population's model of usable ``samples``, or among a few people the raw cosine.

    Its thresholds are those of a Gaussian fitted to the lower scores, which hold no genuine pairs.
    """
    strangers, few = samples.replace(subjects=np.arange(len(samples)), roles=None), some_of(samples)
    (lower, upper), spreads, shares = _two_modes(cosines(few))
    of_a_few = bool(shares[1] > _MANY_GENUINE and upper - lower > _APART * spreads.square().mean().sqrt())
    of_a_few &= not samples.are_pixels
    (config,) = configure(["raw" if of_a_few else DEFAULT_METHOD], {})
    verifier, middle, spread = fit_population(config, strangers, seed), float(lower), float(spreads[0])
    if not of_a_few:
        scores = verifier.score(few, few)[~torch.eye(len(few), dtype=torch.bool)]
        low, middle, high = np.quantile(scores, [0.1, 0.5, 0.7]).tolist()
        spread = (high - low) / (NormalDist().inv_cdf(0.7) - NormalDist().inv_cdf(0.1))
    deviates = torch.special.ndtri(torch.linspace(0, 1, 10**5, dtype=torch.float64)[1:-1])
    verifier.calibration.fit_thresholds(Distribution(middle + spread * deviates))
    return verifier.to(device)


def some_of(samples: Samples) -> Samples:
    """An even sample, whose every pair can be scored at once."""
    return samples[:: -(-len(samples) // _MOST_COMPARED)]


def cosines(samples: Samples) -> Tensor:
    """Those of every pair of ``samples``."""
    return 1 - torch.pdist(F.normalize(required(samples.embeddings).float().cpu())).square() / 2


def _two_modes(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The means, deviations and shares (2,) of two Gaussians that EM fits to ``scores``, the lower first."""
    scores = scores.sort().values[:: -(-len(scores) // 20_000), None]
    upper = scores > (scores[len(scores) // 50] + scores[-1 - len(scores) // 50]) / 2
    weights = torch.cat([~upper, upper], 1).float() + 1e-6
    for _ in range(50):
        means = (weights * scores).sum(0) / weights.sum(0)
        spreads = ((weights * (scores - means).square()).sum(0) / weights.sum(0)).sqrt().clamp_min(1e-6)
        weights = (Normal(means, spreads).log_prob(scores) + weights.mean(0).log()).softmax(1) + 1e-12
    return means, spreads, weights.mean(0)
