"""The pairs that the networks learn from: single images and random templates, with the hard impostors favoured."""

from collections import defaultdict

import torch
from torch import Generator, Tensor

from qfr_torch.backends.bilinear.terms import priors_for
from qfr_torch.data.pairs import PairList
from qfr_torch.data.templates import Templates
from qfr_torch.metrics.calibration import AffineMap
from qfr_torch.numerics.product import listed_products

_BLOCK = 128
_TEMPLATE_PAIRS = 2000
_LARGEST_TEMPLATE = 8
_EVEN_SHARE = 0.2
"""So many of the impostors are drawn evenly, which bounds the weight of any one."""


def cosines(directions: Tensor, probes: Tensor, gallery: Tensor) -> Tensor:
    """The inner products (T,) of the listed rows of ``directions``."""
    return listed_products(directions, directions, probes, gallery)


def with_more_impostors(
    pairs: PairList, directions: Tensor, people: Tensor, parts: Tensor, generator: Generator
) -> PairList:
    """The genuine ``pairs``, and as impostors each probe against 128 random gallery rows of its part.

    A matrix product gives these far more cheaply than a list would, and a low false match rate needs many.
    """
    lists = [pairs[pairs.genuine]]
    sides = [side.unique() for side in pairs.rows.T]
    for part in parts.unique():
        probes, gallery = (_shuffled(side[parts[side] == part], generator).split(_BLOCK) for side in sides)
        for block in range(max(len(probes), len(gallery))):
            first, second = probes[block % len(probes)], gallery[block % len(gallery)]
            strangers = (people[first, None] != people[second]).flatten()
            rows, scores = torch.cartesian_prod(first, second), (directions[first] @ directions[second].T).flatten()
            lists.append(PairList(rows[:, 0], rows[:, 1], ~strangers, scores)[strangers])
    return PairList.join(lists)


def random_templates(pairs: PairList, people: Tensor, generator: Generator) -> tuple[Tensor, Templates]:
    """Grows genuine ``pairs`` into pairs of templates that share no image.

    Returns the images' rows and their templates, of which each even one is a probe and the next its mate.
    """
    usable: list[dict[int, list[int]]] = [defaultdict(list), defaultdict(list)]
    for by_person, side in zip(usable, pairs.rows.T, strict=True):
        for row, person in zip(side.unique().tolist(), people[side.unique()].tolist(), strict=True):
            by_person[person].append(row)
    seeds = pairs.rows[pairs.genuine]
    seeds = seeds[torch.randint(len(seeds), (_TEMPLATE_PAIRS,), generator=generator)]
    wanted = ((_LARGEST_TEMPLATE + 1) ** torch.rand(seeds.shape, generator=generator, dtype=torch.float32)).long()
    templates: list[list[int]] = []
    for pair, sizes, person in zip(seeds.tolist(), wanted.tolist(), people[seeds[:, 0]].tolist(), strict=True):
        taken = set(pair)
        for seed, size, by_person in zip(pair, sizes, usable, strict=True):
            rows = by_person[person]
            order = torch.randperm(len(rows), generator=generator)[: 2 * _LARGEST_TEMPLATE].tolist()
            templates.append([seed, *(rows[place] for place in order if rows[place] not in taken)][:size])
            taken.update(templates[-1])
    index = torch.tensor([number for number, template in enumerate(templates) for _ in template])
    images = torch.tensor([row for template in templates for row in template])
    return images, Templates(
        index, torch.ones(len(index), dtype=torch.float32), torch.arange(len(index)), len(templates)
    )


def draw_rates(pairs: PairList, calibration: AffineMap, fmr: float) -> Tensor:
    """How often (T,) to draw each pair, against an even draw from its class.

    Nearly all impostors are easy and give no gradient. They are drawn by the gradient that they would give under the
    ``calibration``, at both of the cost's priors, and weighted back so that the cost stays unbiased.
    """
    impostors = calibration(pairs.scores[~pairs.genuine]).double()
    gradients = torch.stack([(impostors + prior).sigmoid() + 1e-30 for prior in priors_for(fmr)])
    relative = _EVEN_SHARE + (1 - _EVEN_SHARE) * (gradients / gradients.mean(1, keepdim=True)).mean(0)
    return torch.ones_like(pairs.scores).masked_scatter_(~pairs.genuine, relative.float())


def _shuffled(rows: Tensor, generator: Generator) -> Tensor:
    return rows[torch.randperm(len(rows), generator=generator)]
