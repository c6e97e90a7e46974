"""The vectors by which labels are checked, where there is no model yet."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import required
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials
from qfr_torch.numerics.components import PrincipalComponents
from qfr_torch.numerics.moments import covariance, inverse_root, shrink, within_between
from qfr_torch.numerics.product import product

_LONGEST = 1024
"""Longer vectors are cut to their principal components before they are whitened."""


def unit_vectors(trials: Trials, device: torch.device | None = None) -> Tensor | None:
    """A centred unit vector (N, d) for each image: its embedding, or else its scores against all the others.

    There are none for a black box that has not scored every pair. A failure to acquire has a vector of zeros.
    """
    if trials.samples.embeddings is not None:
        return centred_units(trials.samples, device)
    if trials.given is None or trials.layout != "triangle":
        return None
    scores = trials.given[0].clone().fill_diagonal_(torch.nan)
    return _centred((scores - scores.nanmean(1, keepdim=True)).nan_to_num().float().to(device), trials.samples.failed)


def centred_units(samples: Samples, device: torch.device | None = None) -> Tensor:
    """The unit embeddings (N, d) less their mean, at unit length again. A failure to acquire has zeros."""
    return _centred(F.normalize(required(samples.embeddings).to(device or "cpu").float()), samples.failed)


def _centred(vectors: Tensor, failed: Tensor) -> Tensor:
    failed = failed[:, None].to(vectors.device)
    vectors -= vectors.masked_fill_(failed, 0).sum(0) / (~failed).sum()
    return F.normalize(vectors.masked_fill_(failed, 0), out=vectors)


def whitened(vectors: Tensor, people: Tensor | None = None) -> Tensor:
    """``vectors`` (N, d) as unit vectors with about equal variances: in all, or within ``people``."""
    if vectors.shape[1] > min(_LONGEST, len(vectors) // 2):
        components = PrincipalComponents(most=max(1, min(256, len(vectors) // 3)))
        components.fit(vectors)
        vectors = components(vectors)
    vectors = vectors - vectors.mean(0)
    spread = shrink(covariance(vectors), 0.1) if people is None else shrink(within_between(vectors, people)[0], 0.3)
    vectors = product(vectors, inverse_root(spread))
    return F.normalize(vectors, out=vectors)
