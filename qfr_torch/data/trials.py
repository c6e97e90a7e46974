"""The one definition of which pairs are compared, for training, calibration and evaluation alike."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.pairs import PairList
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance, template_rows


@dataclass(frozen=True, eq=False)
class Trials:
    """Pairs among the ``rows`` of some samples: their images, or their templates where they have them.

    Attributes:
        probes, gallery: Numbers of rows. In a grid or a triangle they ascend, and so do their people.
        layout: ``triangle`` is every unordered pair, ``grid`` every probe with every gallery entry, and ``list`` each
            probe with the entry beside it.
        people: A number for each row's person, which stays the same in every subset; ``None`` if nobody is named.
        given: A black box's scores, (K, P, G) or for a list (K, T).
        labels: (T,) mask of the genuine pairs of a list, where they were given rather than implied by the people.
        clients: Whether the gallery has one entry a person, so that they can be each other's rivals.
        folds: (T,) each pair's fold, if a list has its own.
    """

    samples: Samples
    probes: Tensor
    gallery: Tensor
    layout: Literal["triangle", "grid", "list"]
    people: Tensor | None = None
    given: Tensor | None = None
    labels: Tensor | None = None
    clients: bool = False
    folds: Tensor | None = None

    def __len__(self) -> int:
        count = len(self.probes)
        return {"triangle": count * (count - 1) // 2, "grid": count * len(self.gallery), "list": count}[self.layout]

    @cached_property
    def rows(self) -> Samples:
        """The table that ``probes`` and ``gallery`` point into."""
        return template_rows(self.samples)

    @property
    def sided(self) -> bool:
        """Whether probes and gallery entries are different kinds of image."""
        return self.layout == "grid" or (self.layout == "list" and self.samples.roles is not None)

    @property
    def known_people(self) -> Tensor:
        """``people``, for work that cannot do without them."""
        if self.people is None:
            raise InputError("the data names no people, so nothing can be fitted; add subjects, or use protocol=all")
        return self.people

    @cached_property
    def pairs(self) -> PairList:
        """The trials of a list, with any black box's scores."""
        genuine = (
            self.known_people[self.probes] == self.known_people[self.gallery] if self.labels is None else self.labels
        )
        return PairList(
            self.probes, self.gallery, genuine, torch.empty(len(self), 0) if self.given is None else self.given.T
        )

    def listing(self, pairs: PairList) -> Trials:
        """A list of ``pairs`` among the same rows."""
        given, labels = None if self.given is None else pairs.scores.T, None if self.labels is None else pairs.genuine
        return replace(
            self, probes=pairs.probes, gallery=pairs.gallery, layout="list", given=given, labels=labels, folds=None
        )

    def only(self, pairs: Tensor) -> Trials:
        """Those of a list in the mask ``pairs``."""
        return replace(self.listing(self.pairs[pairs]), folds=None if self.folds is None else self.folds[pairs])

    def images_of(self, rows: Tensor) -> Samples:
        """The samples that make up the mask ``rows``."""
        return self.samples if rows.all() else self.samples[self.image_mask(rows)]

    def image_mask(self, rows: Tensor) -> Tensor:
        """The mask of those samples."""
        return rows if self.samples.templates is None else rows[first_appearance(self.samples.templates)[1]]

    @property
    def everyone(self) -> Tensor:
        """The mask of all the rows."""
        return torch.ones(len(self.rows), dtype=torch.bool)

    def mask(self, rows: Tensor) -> Tensor:
        """Numbers of rows as a mask."""
        return torch.zeros(len(self.rows), dtype=torch.bool).index_fill_(0, rows, True)

    def by_image(self) -> Trials:
        """The same trials between single images rather than templates, unless they are a list."""
        if self.samples.templates is None or self.layout == "list":
            return self
        index = torch.from_numpy(first_appearance(self.samples.templates)[1])
        probes, gallery = (self.mask(rows)[index].nonzero()[:, 0] for rows in (self.probes, self.gallery))
        return Trials(self.samples.replace(templates=None), probes, gallery, self.layout, self.known_people[index])

    def among(self, rows: Tensor) -> Trials:
        """The trials inside the mask ``rows``, holding nothing of any other row."""
        if rows.all():
            return self
        renumbered = rows.cumsum(0) - 1
        kept = self._pairs_of(rows[self.probes], rows[self.gallery])
        return replace(
            kept,
            samples=self.images_of(rows),
            probes=renumbered[kept.probes],
            gallery=renumbered[kept.gallery],
            people=None if self.people is None else self.people[rows],
        )

    def probed_by(self, rows: Tensor) -> Trials:
        """The trials whose probe is in the mask ``rows``. Either side of an unordered pair counts as its probe."""
        if self.layout != "triangle":
            return self._pairs_of(rows[self.probes], torch.ones_like(self.gallery, dtype=torch.bool))
        inside = rows[self.probes]
        first, second = torch.cartesian_prod(inside.nonzero()[:, 0], torch.arange(len(inside))).T
        once = ~inside[second] | (first < second)
        return self._listed(first[once], second[once])

    def sample(self, genuine: int, impostor: int, seed: int = 0) -> PairList:
        """At most so many genuine and impostor trials, drawn evenly and without repeats."""
        generator = torch.Generator().manual_seed(seed)
        if self.layout == "list":
            classes = (self.pairs.genuine.nonzero()[:, 0], genuine), ((~self.pairs.genuine).nonzero()[:, 0], impostor)
            return self.pairs[torch.cat([pairs[_draw(len(pairs), most, generator)] for pairs, most in classes])]
        drawn = []
        for (starts, counts), most in zip(self._runs(), (genuine, impostor), strict=True):
            ends = counts.cumsum(0)
            flat = _draw(int(counts.sum()), most, generator)
            first = torch.searchsorted(ends, flat, right=True)
            drawn.append(torch.stack([first, (starts[first] + flat - (ends - counts)[first]) % len(self.gallery)]))
        pairs = torch.cat(drawn, 1)
        if self.layout == "triangle":
            as_drawn = torch.rand(pairs.shape[1], generator=generator, dtype=torch.float32) < 0.5
            pairs = pairs.where(as_drawn, pairs.flip(0))
        return self._listed(*pairs).pairs

    def people_with_a_genuine_pair(self) -> Tensor:
        """Their numbers, ascending."""
        if self.layout == "list":
            return self.known_people[self.probes[self.pairs.genuine]].unique()
        return self.known_people[self.probes[self._runs()[0][1] > 0]].unique()

    def counts(self) -> tuple[int, int]:
        """How many of the trials are genuine, and how many impostor."""
        genuine = int((self.pairs.genuine if self.layout == "list" else self._runs()[0][1]).sum())
        return genuine, len(self) - genuine

    def _runs(self) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Where each probe's genuine entries start and how many they are; likewise its impostors, wrapping round."""
        probes, gallery = self.known_people[self.probes], self.known_people[self.gallery]
        ends = torch.searchsorted(gallery, probes, right=True)
        if self.layout == "triangle":
            starts = torch.arange(1, len(probes) + 1)
            return (starts, ends - starts), (ends, len(gallery) - ends)
        starts = torch.searchsorted(gallery, probes)
        return (starts, ends - starts), (ends, len(gallery) - (ends - starts))

    def _listed(self, first: Tensor, second: Tensor) -> Trials:
        given = None if self.given is None else self.given[:, first, second]
        return replace(self, probes=self.probes[first], gallery=self.gallery[second], layout="list", given=given)

    def _pairs_of(self, probes: Tensor, gallery: Tensor) -> Trials:
        if self.layout == "list":
            return self.only(probes & gallery)
        given = None if self.given is None else self.given[:, probes][:, :, gallery]
        return replace(self, probes=self.probes[probes], gallery=self.gallery[gallery], given=given)


def permutation(count: int, seed: int) -> Tensor:
    """The numbers below ``count``, in an order that depends only on ``seed``."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


def deal(people: Tensor, parts: int, seed: int, first: Tensor | None = None) -> Tensor:
    """A part (N,) for each row of ``people`` (N,), such that no person is in two.

    People are dealt out in turn like cards, so that the parts are even: any ``first``, and then those with most rows.
    """
    distinct, places, sizes = people.unique(return_inverse=True, return_counts=True)
    if first is not None:
        sizes = sizes + len(people) * torch.isin(distinct, first)
    shuffled = permutation(len(sizes), seed)
    order = shuffled[sizes[shuffled].argsort(descending=True, stable=True)]
    return (order.argsort() % parts)[places]


def _draw(total: int, most: int, generator: torch.Generator) -> Tensor:
    """All numbers below ``total``, or one from each of ``most`` equal strata."""
    if total <= most:
        return torch.arange(total)
    edges = (torch.arange(most + 1, dtype=torch.float64) * total / max(most, 1)).round().long()
    return edges[:-1] + (torch.rand(most, generator=generator, dtype=torch.float64) * edges.diff()).long()
