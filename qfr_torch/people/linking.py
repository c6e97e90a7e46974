"""Clustering faces into people, on plain vectors.

The constants were chosen on the jobs of ``benchmarks/lopsided.py``, and on the packs of ``benchmarks/people.py``.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from qfr_torch.metrics.thresholds import Thresholds
from qfr_torch.model.decisions import UNFAMILIAR_DECADES
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.linkage import average_linkage
from qfr_torch.numerics.product import product
from qfr_torch.people.copies import NEAR_COPY, find_copies

FALSE_LINKS = 0.003
"""The chance that a cluster is merged with a stranger's, at the rate that clustering starts from."""
_FEWEST_CLUSTERS = 30
"""Fewer count as so many, since the few people of a small library are often relatives."""
_STEP, _LAXEST_RATE = 10**0.5, 0.011
"""The false match rate is relaxed by this factor at a time, up to about 1%."""
_BY_CHANCE = 0.75
"""The share of the expected false matches that become mergers. A mean score varies less than one pair's does."""


@dataclass(frozen=True)
class Faces:
    """N usable faces.

    Attributes:
        probes, entries: (N, d) vectors whose inner product is the score, and the same in either order.
        units: (N, e) the centred unit embeddings, which show near copies.
        known: (N,) a number for the person, or −1 if unknown. A known person's faces stay together, and two such apart.
    """

    probes: Tensor
    entries: Tensor
    units: Tensor
    known: Tensor

    def __getitem__(self, rows: Tensor) -> Faces:
        return Faces(self.probes[rows], self.entries[rows], self.units[rows], self.known[rows])


def link_people(
    faces: Faces, defective: Tensor, unfamiliar: Tensor, thresholds: Thresholds, false_links: float = FALSE_LINKS
) -> Tensor:
    """A cluster (N,) for each face, or −1 where there is no telling. Not every number is used.

    Poor photos resemble each other, whoever they show. So only the good ones make the clusters, and each poor one then
    joins the cluster that it matches, without drawing anything after it.

    Args:
        defective, unfamiliar: (N,) masks of the poor ones: those with a rare defect, and those unlike training's.
    """
    good, count = ~defective & ~unfamiliar, len(faces.known)
    clusters, rate = torch.full((count,), -1), false_links / _FEWEST_CLUSTERS
    if good.any():
        clusters[good], linked_at = _link_good(faces[good], thresholds, false_links)
        means = group_means(faces.entries[good], clusters[good].to(faces.entries.device)).means
        level = thresholds.at(max(linked_at, min(_STEP * false_links / len(means), _LAXEST_RATE)))
        clusters[~good], rate = _best_cluster(faces.probes[~good], means, level), max(rate, linked_at)
    if (left := clusters < 0).any():
        among_poor = _link_poor(faces[left], defective[left], thresholds.at(rate / 10**UNFAMILIAR_DECADES))
        clusters[left] = (among_poor + count).where(among_poor >= 0, -1)
    return _with_names_kept(clusters, faces.known, good)


def _with_names_kept(clusters: Tensor, known: Tensor, good: Tensor) -> Tensor:
    """``clusters`` (N,), which are below 3 N, with every ``known`` person's faces in one, however poor they are.

    That is the cluster of their ``good`` faces; or else one that a poor face matched, unless another person has it.
    """
    named = known >= 0
    homes: dict[int, int] = {}
    taken = {-1}
    for rows in (named & good, named & ~good):
        for person, cluster in zip(known[rows].tolist(), clusters[rows].tolist(), strict=True):
            if person not in homes and cluster not in taken:
                homes[person] = cluster
                taken.add(cluster)
    own = [homes.get(person, 3 * len(known) + person) for person in known[named].tolist()]
    return clusters.masked_scatter(named, clusters.new_tensor(own))


def _link_good(faces: Faces, thresholds: Thresholds, false_links: float) -> tuple[Tensor, float]:
    """Average linkage, giving the clusters (N,) and the false match rate that they were merged at.

    It starts at a rate at which hardly any strangers merge. Clear photos are then done, but hard ones leave a person in
    pieces. So the rate is relaxed step by step, for as long as the people who repeat gain more pieces in a step than
    there should be false links in all. Strangers who only pair off are no reason to go on, so a threshold that is too
    lax for them does little harm.
    """
    rows, named = torch.arange(len(faces.known)), faces.known >= 0

    def merged(start: Tensor, rate: float) -> Tensor:
        return average_linkage(faces.probes, faces.entries, thresholds.at(rate), start, named).cpu()

    def safe_rate(count: int) -> float:
        return false_links / max(count, _FEWEST_CLUSTERS)

    rate = safe_rate(len(rows))
    clusters = merged(rows.where(~named, len(rows) + faces.known), rate)
    while (laxer := rate * _STEP) < _LAXEST_RATE:
        count, fewer = int(clusters.max()) + 1, merged(clusters, laxer)
        if laxer > safe_rate(count):
            repeating = clusters[find_copies(faces.units, NEAR_COPY, clusters) == rows].bincount() > 1
            merged_into = clusters.new_zeros(count).scatter_(0, clusters, fewer)
            gained = (merged_into.bincount()[merged_into[repeating].unique()] - 1).sum()
            if gained <= _BY_CHANCE * (laxer - rate) * (int(fewer.max()) + 1) ** 2 / 2:
                break
        clusters, rate = fewer, laxer
    return clusters, rate


def _best_cluster(probes: Tensor, means: Tensor, level: float) -> Tensor:
    """For each of ``probes`` (N, d), the best of the clusters' ``means`` (K, d), or −1 if it is under ``level``."""
    found = torch.empty(len(probes), dtype=torch.long)
    for rows in spans(len(probes), max(1, 2**23 // len(means))):
        best, places = product(probes[rows], means).max(1)
        found[rows] = places.where(best > level, -1)
    return found


def _link_poor(faces: Faces, defective: Tensor, level: float) -> Tensor:
    """Clusters (N,) below 2 N, of poor faces that match no good one. They need the high ``level`` to be one person.

    No score is high enough for two with a rare defect. Those must be near copies, and are otherwise given −1.
    """
    groups = average_linkage(faces.probes, faces.entries, level).cpu()
    groups = groups.where(~defective, len(groups) + find_copies(faces.units, NEAR_COPY, groups))
    return groups.where(~defective | (groups.bincount()[groups] > 1), -1)
