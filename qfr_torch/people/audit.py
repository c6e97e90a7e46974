"""Finding repeated photos, and one person under two labels."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.data.trials import Trials
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.components import PrincipalComponents
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.moments import covariance, inverse_root, shrink
from qfr_torch.numerics.product import product

_BEYOND_CHANCE = 2.0
"""How many deviations a suspect pair lies above the closest pair of strangers that a Gaussian would give."""
_AS_ALIKE = 0.6
"""Suspects' images are at least this alike across the two labels, as a share of how alike they are within each."""
_LONGEST = 1024
"""Longer vectors are cut to their principal components before they are whitened."""


def first_copies(trials: Trials) -> Tensor:
    """For each row, the first that has the very same embedding. In a template a repeat does no harm."""
    embeddings = trials.samples.embeddings
    if embeddings is None or trials.samples.templates is not None:
        return torch.arange(len(trials.rows))
    firsts: dict[int, int] = {}
    return torch.tensor(
        [firsts.setdefault(hash(row.tobytes()), n) for n, row in enumerate(embeddings.cpu().numpy())]
    ).long()


def labels_of_one_person(trials: Trials) -> list[tuple[str, str]]:
    """Pairs of labels, the one with more images first, whose images are far too alike for two people.

    Labels with a single image are not judged: two bad photos of strangers can be as alike as two of one person.
    """
    samples = trials.samples
    names, people, sizes = np.unique(samples.column("subjects"), return_inverse=True, return_counts=True)
    judged = torch.from_numpy(sizes[people] > 1) & ~samples.failed
    if (sizes > 1).sum() < 10 or (vectors := _whitened_vectors(trials, judged)) is None:
        return []
    means, counts, places = group_means(vectors, torch.from_numpy(people)[judged])
    names = names[torch.zeros_like(counts).scatter_(0, places, torch.from_numpy(people)[judged]).numpy()]
    norms, directions = means.norm(dim=1), F.normalize(means)
    # The mean cosine of two different images under one label.
    within = ((counts * norms.square() - 1) / (counts - 1)).nan_to_num(1, 1, 1)
    few = directions[:: -(-len(means) // 1000)]
    strangers = product(few, few)[~torch.eye(len(few), dtype=torch.bool)].atanh()
    spread = 1.4826 * (strangers - strangers.median()).abs().median()
    # The largest of n² Gaussian draws lies about √(4 ln n) deviations above their mean.
    limit = (strangers.median() + spread * (math.sqrt(4 * math.log(len(means))) + _BEYOND_CHANCE)).tanh()
    typical, pairs = within.median(), []
    for rows in spans(len(means), 1024):
        cosines = product(directions[rows], directions[rows.start :]).triu(1)
        first, second = (cosines > limit.clamp_min(0)).nonzero(as_tuple=True)
        across, first, second = cosines[first, second], first + rows.start, second + rows.start
        inside = ((within[first] + within[second]) / 2).clamp_min(typical)
        alike = across * norms[first] * norms[second] > _AS_ALIKE * inside
        pairs += torch.stack([first, second], 1)[alike].tolist()
    return [(names[a], names[b]) if counts[a] >= counts[b] else (names[b], names[a]) for a, b in pairs]


def _whitened_vectors(trials: Trials, rows: Tensor) -> Tensor | None:
    """A whitened unit vector for each of the images ``rows``: its embedding, or else its scores against all others."""
    if trials.samples.embeddings is not None:
        vectors = F.normalize(trials.samples.embeddings[rows].float().cpu())
    elif trials.given is not None and trials.layout == "triangle":
        scores = trials.given[0].clone().fill_diagonal_(torch.nan)[rows]
        vectors = (scores - scores.nanmean(1, keepdim=True)).nan_to_num().float()
    else:
        return None
    if vectors.shape[1] > min(_LONGEST, len(vectors) // 2):
        components = PrincipalComponents(most=min(256, len(vectors) // 3))
        components.fit(vectors)
        vectors = components(vectors)
    vectors -= vectors.mean(0)
    return F.normalize(product(vectors, inverse_root(shrink(covariance(vectors), 0.1))))
