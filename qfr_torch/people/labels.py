"""Finding images under the wrong label, and one person under two."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import Normal, StudentT

from qfr_torch.data.assembly import define_trials
from qfr_torch.data.samples import Samples
from qfr_torch.metrics.rates import eer
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.product import listed_products, product
from qfr_torch.people.vectors import unit_vectors, whitened

FEWEST_LABELS = 10
"""With fewer labels of two images or more, there is no telling how alike strangers are."""
_BEYOND_CHANCE = 2.0
"""How many deviations a suspect pair lies above the closest pair of strangers that a Gaussian would give."""
_AS_ALIKE = 0.6
"""Suspects' images are at least this alike across the two labels, as a share of how alike they are within each."""
_FREEDOM = 200.0
"""Of the Student's distribution of strangers' scores, whose tail look-alikes make heavier than a Gaussian's."""
_FITS = 3.0
"""In deviations. An image that fits its own label so well is not compared with all the others."""
_IMAGES_A_DIMENSION = 10
_CROWD = 4
"""The rank at which an image's best labels are taken to be strangers'."""
_RIVALS = 512
"""So many labels show how an image scores against strangers."""
_LEAST_RATIO = -4.0
"""The log-likelihood ratio of an image that is nothing like its label. A very poor photo of the right person is so
too."""
_NEAR_CHANCE, _FEWEST_PAIRS = 0.45, 100
"""The weakest matcher of the research data has an equal error rate of 23%. So many pairs a class tell the two apart."""


class OnePerson(NamedTuple):
    """Two labels whose mean images have this ``cosine``; the ``larger`` has more images."""

    larger: int
    smaller: int
    cosine: float


class WrongLabels(NamedTuple):
    """The ``rows`` that are likely mislabelled, the ``others`` that they most resemble, and the ``chance``."""

    rows: Tensor
    others: Tensor
    chance: Tensor


def are_enough(people: Tensor) -> bool:
    """Whether the labels ``people`` (N,) can be judged with no model."""
    return bool((people.bincount() > 1).sum() >= FEWEST_LABELS)


def labels_of_one_person(vectors: Tensor, people: Tensor) -> list[OnePerson]:
    """Pairs of ``people`` (N,) whose ``vectors`` (N, d) are far too alike for two.

    Labels with a single image are not judged: two bad photos of strangers can be as alike as two of one person.
    """
    if not are_enough(people):
        return []
    people = people.to(vectors.device)
    judged = people.bincount()[people] > 1
    means, counts, _ = group_means(whitened(vectors[judged]), people[judged])
    labels = people[judged].unique().tolist()
    norms, directions = means.norm(dim=1), F.normalize(means)
    # The mean cosine of two different images under one label.
    within = ((counts * norms.square() - 1) / (counts - 1)).nan_to_num(1, 1, 1)
    few = directions[:: -(-len(means) // 1000)]
    strangers = product(few, few)[~torch.eye(len(few), dtype=torch.bool, device=few.device)].atanh()
    spread = 1.4826 * (strangers - strangers.median()).abs().median()
    # The largest of n² Gaussian draws lies about √(4 ln n) deviations above their mean.
    limit = (strangers.median() + spread * (math.sqrt(4 * math.log(len(means))) + _BEYOND_CHANCE)).tanh()
    typical = within.median()
    pairs: list[tuple[int, int, float]] = []
    for rows in spans(len(means), 1024):
        cosines = product(directions[rows], directions[rows.start :]).triu(1)
        first, second = (cosines > limit.clamp_min(0)).nonzero(as_tuple=True)
        across, first, second = cosines[first, second], first + rows.start, second + rows.start
        inside = ((within[first] + within[second]) / 2).clamp_min(typical)
        alike = across * norms[first] * norms[second] > _AS_ALIKE * inside
        pairs += zip(first[alike].tolist(), second[alike].tolist(), across[alike].tolist(), strict=True)
    ordered = ((a, b, cosine) if counts[a] >= counts[b] else (b, a, cosine) for a, b, cosine in pairs)
    return [OnePerson(labels[larger], labels[smaller], cosine) for larger, smaller, cosine in ordered]


def wrong_labels(vectors: Tensor, people: Tensor) -> WrongLabels:
    r"""The images whose ``vectors`` (N, d) fit some other of the ``people`` (N,) far better than their own.

    An image's cosine with the mean of a label's other images, in deviations of its cosines with strangers, has one
    distribution if the label is right and another if not. Their ratio is :math:`L`. With a share :math:`\epsilon` of
    wrong labels, which EM finds, the odds against its own are :math:`\epsilon / (1 - \epsilon)` times the other labels'
    mean :math:`L` over its own. An image that is alone under its label is not judged.
    """
    if not are_enough(people):
        return WrongLabels(people[:0], people[:0], torch.empty(0))
    # Among few images, a wrong one would be most of the variation along its own axis, and whiten itself away.
    plenty = len(people) - len(people.unique()) >= _IMAGES_A_DIMENSION * vectors.shape[1]
    vectors, people = whitened(vectors, people if plenty else None), people.to(vectors.device)
    means, sizes, places = group_means(vectors, people)
    judged, directions = (sizes[places] > 1).nonzero()[:, 0], F.normalize(means)
    rivals = torch.arange(0, len(means), -(-len(means) // _RIVALS), device=means.device)
    own, centres, spreads = vectors.new_empty(3, len(judged))
    for span in spans(len(judged), 2048):
        images, labels = vectors[judged[span]], places[judged[span]]
        cosines = product(images, directions[rivals]).masked_fill_(labels[:, None] == rivals, torch.nan)
        centres[span] = cosines.nanmean(1)
        spreads[span] = cosines.sub_(centres[span, None]).square().nanmean(1).sqrt().clamp_min(1e-6)
        own[span] = torch.linalg.vecdot(images, F.normalize(means[labels] * sizes[labels, None] - images))
    own = (own - centres) / spreads
    lower, middle, upper = own.sort().values[[round(share * (len(own) - 1)) for share in (0.16, 0.5, 0.84)]]
    genuine, impostor = Normal(middle, ((upper - lower) / 2).clamp_min(1)), StudentT(*own.new_tensor([_FREEDOM, 0, 1]))

    def ratio(scores: Tensor) -> Tensor:
        return genuine.log_prob(scores.clamp_max(middle)) - impostor.log_prob(scores.clamp_min(0))

    doubted = (own < _FITS).nonzero()[:, 0]
    against, others = -ratio(own[doubted]).clamp_min(_LEAST_RATIO), torch.zeros_like(doubted)
    for span in spans(len(doubted), max(1, 2**24 // len(means))):
        few = doubted[span]
        scores = (product(vectors[judged[few]], directions) - centres[few, None]) / spreads[few, None]
        # A poor photo resembles every other poor one, so what counts is how far its best label leads the next few.
        crowd = scores.topk(_CROWD).values[:, -1:] / NormalDist().inv_cdf(1 - (_CROWD - 1) / len(means))
        ratios = ratio(scores / crowd.clamp_min(1))
        others[span] = ratios.scatter_(1, places[judged[few], None], -torch.inf).argmax(1)
        against[span] += ratios.logsumexp(1) - math.log(len(means) - 1)
    share = own.new_tensor(0.01)
    for _ in range(10):
        chances = (against + share.logit(1e-4)).sigmoid()
        share = chances.sum() / len(judged)
    found = chances > 0.5
    return WrongLabels(judged[doubted[found]].cpu(), people.unique()[others[found]].cpu(), chances[found].cpu())


def labels_say_nothing(samples: Samples) -> bool:
    """Whether images with one subject are hardly more alike than others, as when folders are events and not people."""
    if samples.subjects is None or samples.embeddings is None or samples.are_pixels:
        return False
    named = samples[(samples.subjects != "") & ~samples.failed.numpy()].replace(templates=None, roles=None, groups=None)
    if len(np.unique(named.column("subjects"))) < 2 or min((trials := define_trials(named)).counts()) < _FEWEST_PAIRS:
        return False
    pairs, vectors = trials.sample(5000, 5000), unit_vectors(trials)
    assert vectors is not None
    return eer(*pairs.scored(listed_products(vectors, vectors, pairs.probes, pairs.gallery)).classes) > _NEAR_CHANCE
