"""The pairs that the networks learn from: single images and random templates, with the hard impostors favoured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qfr_torch.backends.bilinear.network import Line
from qfr_torch.backends.bilinear.objective import priors_for
from qfr_torch.backends.evidence import Evidence
from qfr_torch.codes import spans
from qfr_torch.templates import Templates

_BLOCK = 128
_TEMPLATE_PAIRS = 2000
_LARGEST_TEMPLATE = 8
_EVEN_SHARE = 0.2
"""So many of the impostors are drawn evenly, which bounds the weight of any one."""


class PairList(NamedTuple):
    """T pairs: their ``rows`` (T, 2), probe first; their ``scores`` (T,); and the mask (T,) of the ``genuine``."""

    rows: Tensor
    scores: Tensor
    genuine: Tensor

    @staticmethod
    def of(evidence: Evidence) -> PairList:
        """The pairs of ``evidence``, with its matcher's scores."""
        return PairList(torch.stack([evidence.probes, evidence.gallery], 1), evidence.scores[:, 0], evidence.genuine)

    @staticmethod
    def join(lists: Sequence[PairList]) -> PairList:
        """The pairs of ``lists`` one after another."""
        return PairList(*(torch.cat(columns) for columns in zip(*lists, strict=True)))

    def pick(self, pairs: Tensor) -> PairList:
        """Only the ``pairs`` given by a mask or by numbers."""
        return PairList(*(column[pairs] for column in self))

    def mapped(self, line: Line) -> PairList:
        """The same pairs with their scores calibrated by ``line``."""
        return self._replace(scores=self.scores * line[0] + line[1])


def cosines(directions: Tensor, probes: Tensor, gallery: Tensor) -> Tensor:
    """The inner products (T,) of the listed rows of ``directions``, in memory that does not grow with T."""
    scores = directions.new_empty(len(probes))
    for pairs in spans(len(probes), 1024):
        scores[pairs] = torch.linalg.vecdot(directions[probes[pairs]], directions[gallery[pairs]])
    return scores


def with_more_impostors(pairs: PairList, directions: Tensor, people: Tensor, parts: Tensor) -> PairList:
    """The genuine ``pairs``, and as impostors each probe against 128 random gallery rows of its part.

    A matrix product gives these far more cheaply than a list would, and a low false match rate needs many.
    """
    lists = [pairs.pick(pairs.genuine)]
    sides = [side.unique() for side in pairs.rows.T]
    for part in parts.unique():
        probes, gallery = (_shuffled(side[parts[side] == part]).split(_BLOCK) for side in sides)
        for block in range(max(len(probes), len(gallery))):
            first, second = probes[block % len(probes)], gallery[block % len(gallery)]
            strangers = (people[first, None] != people[second]).flatten()
            rows, scores = torch.cartesian_prod(first, second), (directions[first] @ directions[second].T).flatten()
            lists.append(PairList(rows, scores, ~strangers).pick(strangers))
    return PairList.join(lists)


def random_templates(pairs: PairList, people: Tensor) -> tuple[Tensor, Templates]:
    """Grows genuine ``pairs`` into pairs of templates that share no image.

    Returns the images' rows and their templates, of which each even one is a probe and the next its mate.
    """
    usable: list[dict[int, list[int]]] = [defaultdict(list), defaultdict(list)]
    for by_person, side in zip(usable, pairs.rows.T, strict=True):
        for row, person in zip(side.unique().tolist(), people[side.unique()].tolist(), strict=True):
            by_person[person].append(row)
    seeds = pairs.rows[pairs.genuine]
    seeds = seeds[torch.randint(len(seeds), (_TEMPLATE_PAIRS,))]
    wanted = ((_LARGEST_TEMPLATE + 1) ** torch.rand(seeds.shape)).long()
    templates: list[list[int]] = []
    for pair, sizes, person in zip(seeds.tolist(), wanted.tolist(), people[seeds[:, 0]].tolist(), strict=True):
        taken = set(pair)
        for seed, size, by_person in zip(pair, sizes, usable, strict=True):
            rows = by_person[person]
            order = torch.randperm(len(rows))[: 2 * _LARGEST_TEMPLATE].tolist()
            templates.append([seed, *(rows[place] for place in order if rows[place] not in taken)][:size])
            taken.update(templates[-1])
    index = torch.tensor([number for number, template in enumerate(templates) for _ in template])
    images = torch.tensor([row for template in templates for row in template])
    return images, Templates(index, torch.ones(len(index)), torch.arange(len(index)), len(templates))


def chances(pairs: PairList, line: Line, fmr: float) -> Tensor:
    """How often (T,) to draw each pair, against an even draw from its class.

    Nearly all impostors are easy and give no gradient. They are drawn by the gradient that they would give under the
    calibration ``line``, at both of the cost's priors, and weighted back so that the cost stays unbiased.
    """
    impostors = pairs.mapped(line).scores[~pairs.genuine].double()
    pulls = torch.stack([(impostors + prior).sigmoid() + 1e-30 for prior in priors_for(fmr)])
    favour = _EVEN_SHARE + (1 - _EVEN_SHARE) * (pulls / pulls.mean(1, keepdim=True)).mean(0)
    return torch.ones_like(pairs.scores).masked_scatter_(~pairs.genuine, favour.float())


def _shuffled(rows: Tensor) -> Tensor:
    return rows[torch.randperm(len(rows))]
