"""Centred unit vectors, by which images are compared without a model, and the copies and frames that they show."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import required
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.groups import connected_sets
from qfr_torch.numerics.product import product

SAME_PHOTO = 0.9999
"""The cosine of one photo's embeddings from two runs of a network, or as stored in 16 bits."""
NEAR_COPY = 0.9
"""The centred cosine from which two images teach nothing of a person. Under 1% of LFW's photos have so near a mate."""
_REACH = 128
"""Each row is compared with at least so many before it."""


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


def find_copies(vectors: Tensor, cosine: float, groups: Tensor | None = None) -> Tensor:
    """For each of the unit ``vectors`` (N, d), the first row of its set of copies, which may be itself.

    Two rows are copies if they have at least this ``cosine``, and the same number in any ``groups`` (N,). Rows that are
    so alike lie close together along any direction. So they are sorted along one, and only neighbours are compared.
    """
    groups = torch.zeros(len(vectors), dtype=torch.long) if groups is None else groups.cpu()
    direction = torch.randn(vectors.shape[1], generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    order = (vectors @ direction.to(vectors)).cpu().argsort(stable=True)
    order, links = order[groups[order].argsort(stable=True)], [torch.empty(2, 0, dtype=torch.long)]
    for span in spans(len(order), _REACH):
        rows, columns = order[span], order[max(0, span.start - _REACH) : span.stop]
        near = (product(vectors[rows], vectors[columns]) >= cosine).cpu() & (groups[rows, None] == groups[columns])
        first, second = near.nonzero(as_tuple=True)
        links.append(torch.stack([rows[first], columns[second]]))
    return connected_sets(torch.cat(links, 1), len(vectors))
