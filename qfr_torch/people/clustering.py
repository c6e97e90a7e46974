"""Grouping images by person, with no threshold to choose.

The constants were chosen on the jobs of ``benchmarks/lopsided.py`` and the clustering table of ``benchmarks/people.py``.
"""

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import require_kind
from qfr_torch.data.group_photos import outscored, photo_numbers
from qfr_torch.data.samples import Samples, without_placeholders
from qfr_torch.metrics.thresholds import Thresholds
from qfr_torch.model.cohort import cohort_thresholds
from qfr_torch.model.export import require_inner_product
from qfr_torch.model.image_issues import UNFAMILIAR_MARGIN, ImageIssues
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.linkage import average_linkage
from qfr_torch.numerics.precision import inference
from qfr_torch.numerics.product import product
from qfr_torch.people.copies import NEAR_COPY, find_copies
from qfr_torch.people.vectors import centred_units

_SURE_RATE, _FALSE_LINKS = 1e-4, 0.003
"""Clusters always merge at this false match rate, or at a lower one that gives each so small a chance of a false link."""
_STEP, _LAXEST_RATE = 10**0.5, 0.011
_BY_CHANCE = 0.75
"""The share of the false matches between clusters that become mergers, since a mean score varies less than one pair's."""


def cluster(verifier: Verifier, samples: Samples) -> np.ndarray:
    """A number (N,) for the person in each image, from 0 for the one with most images; −1 where there is no telling.

    That is an image that cannot be used, or a poor one that resembles no good one. Images with the same subject stay
    together, two subjects stay apart, and the other images may join them. Two faces in one photo are two people.
    """
    require_kind("the model", verifier, Verifier)
    require_kind("samples", samples, Samples)
    samples = without_placeholders(samples.replace(templates=None))
    if samples.subjects is not None and "path" in samples.extra:
        # A folder's name may be an event's. It can name a cluster afterwards, but must not force one.
        guessed = np.char.find(samples.extra["path"].astype(str), samples.subjects) >= 0
        samples = samples.replace(subjects=np.where(guessed, "", samples.subjects))
    return find_people(Scorer.of(verifier), samples)


def name_clusters(samples: Samples, clusters: np.ndarray) -> np.ndarray:
    """The person (N,) in each image: the one subject who has most of their images in its cluster, or else nobody."""
    subjects = np.full(len(samples), "") if samples.subjects is None else samples.subjects
    named = (subjects != "") & (clusters >= 0)
    labels, people, sizes = np.unique(subjects[named], return_inverse=True, return_counts=True)
    (person, home), counts = np.unique(np.stack([people, clusters[named]]), axis=1, return_counts=True)
    person, home = person[2 * counts > sizes[person]], home[2 * counts > sizes[person]]
    names, alone = np.full(len(clusters) + 1, "", dtype=subjects.dtype), np.bincount(home)[home] == 1
    names[home[alone]] = labels[person[alone]]
    return names[clusters]


@inference
def find_people(scorer: Scorer, samples: Samples, sure_only: bool = False) -> np.ndarray:
    """:func:`cluster` of single images, which believes every subject. ``sure_only`` would rather split than merge."""
    require_inner_product(scorer.backend)
    found, rows = np.full(len(samples), -1), np.flatnonzero(~samples.failed.numpy())
    if not len(rows):
        return found
    usable, photos = samples if len(rows) == len(samples) else samples[rows], photo_numbers(samples)
    thresholds = cohort_thresholds(scorer, usable)
    while len(rows):
        clusters, fit = _cluster_faces(scorer, thresholds, usable, sure_only)
        found[rows] = np.where(clusters < 0, -1, clusters + found.max() + 1)
        # Of a photo's faces in one cluster, the best stays. The others, which may be a twin, are clustered afresh.
        placed = np.flatnonzero((clusters >= 0) & (np.bincount(photos)[photos[rows]] > 1))
        again = placed[outscored(photos, rows[placed], clusters[placed], fit[placed]) & np.isfinite(fit[placed])]
        rows, usable = rows[again], usable[again]
    _, firsts, places, sizes = np.unique(found[found >= 0], return_index=True, return_inverse=True, return_counts=True)
    found[found >= 0] = np.lexsort((firsts, -sizes)).argsort()[places]
    return found


def link_people(
    probes: Tensor, entries: Tensor, units: Tensor, known: Tensor, thresholds: Thresholds, sure_only: bool = False
) -> tuple[Tensor, float]:
    """Average linkage on plain vectors (N, d), giving the clusters (N,) and the false match rate that they merged at.

    It starts at a rate at which hardly any strangers merge. Good photos are then done, but poor ones leave a person in
    pieces. So the rate is relaxed step by step, for as long as the people who repeat gain more pieces in a step than
    there should be false links in all. Strangers who only pair off are no reason to go on, so a threshold that is too
    lax for them does little harm.

    Args:
        units: (N, d) the centred unit embeddings, by which near copies count as one photo.
        known: (N,) a number for each image's person, or −1 if unknown.
    """
    rate, named = min(_SURE_RATE, _FALSE_LINKS / len(probes)), known >= 0
    start = torch.arange(len(known)).where(~named, len(known) + known)
    clusters = average_linkage(probes, entries, thresholds.at(rate), start, named)
    while (laxer := rate * _STEP) < _LAXEST_RATE:
        count = int(clusters.max()) + 1
        sure = laxer <= min(_SURE_RATE, _FALSE_LINKS / count)
        if sure_only and not sure:
            break
        merged = average_linkage(probes, entries, thresholds.at(laxer), clusters, named)
        if not sure:
            distinct = find_copies(units, NEAR_COPY, clusters) == torch.arange(len(units))
            repeating = clusters.cpu()[distinct].bincount() > 1
            homes = clusters.new_zeros(count).scatter_(0, clusters, merged).cpu()
            gained = (homes.bincount()[homes[repeating].unique()] - 1).sum()
            if gained <= _BY_CHANCE * (laxer - rate) * (int(merged.max()) + 1) ** 2 / 2:
                break
        clusters, rate = merged, laxer
    return clusters.cpu(), rate


def _cluster_faces(
    scorer: Scorer, thresholds: Thresholds, samples: Samples, sure_only: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The cluster (N,) of each usable image, or −1; and how well it fits there, which is infinite if it is named.

    Poor photos resemble each other, whoever they show. So only the good ones make the clusters, and each poor one then
    joins the cluster that it matches, without drawing anything after it.
    """
    (probes, entries, issues), units = _vectors(scorer, samples), centred_units(samples)
    subjects = np.full(len(samples), "") if samples.subjects is None else samples.subjects
    known = torch.from_numpy(np.where(subjects == "", -1, np.unique(subjects, return_inverse=True)[1]))
    defective, unfamiliar = torch.from_numpy(issues.rare_defects > 0), torch.from_numpy(issues.unfamiliar)
    # If most are unfamiliar, that is the library's own kind of photo, and it has set the thresholds as a cohort.
    good = ~defective & ~(unfamiliar & (unfamiliar.float().mean() < 0.5))
    clusters, fit, rate = torch.full_like(known, -1), torch.zeros(len(known)), _SURE_RATE
    if good.any():
        clusters[good], rate = link_people(probes[good], entries[good], units[good], known[good], thresholds, sure_only)
        means, poor = group_means(entries[good], clusters[good].to(entries.device)).means, (~good).nonzero()[:, 0]
        for rows in spans(len(poor), max(1, 2**23 // len(means))):
            best, places = (each.cpu() for each in product(probes[poor[rows]], means).max(1))
            clusters[poor[rows]] = places.where(best > thresholds.at(max(rate, 3 * _FALSE_LINKS / len(means))), -1)
        fit = torch.linalg.vecdot(probes, means[clusters]).cpu()
    if (left := (clusters < 0) & (known < 0)).any():
        # The unfamiliar need a higher score to be one person, and those with a rare defect must be near copies.
        level = thresholds.at(max(rate, _SURE_RATE) / 10**UNFAMILIAR_MARGIN)
        groups = average_linkage(probes[left], entries[left], level).cpu()
        copies = find_copies(units[left], NEAR_COPY, groups) + len(groups)
        groups = copies.where(defective[left], groups)
        alone = defective[left] & (groups.bincount()[groups] == 1)
        clusters[left] = (groups + len(known)).where(~alone, -1)
    # A named image is in its person's cluster, however poor it is.
    homes = 3 * len(known) + torch.arange(len(known) + 1)
    homes[known[good & (known >= 0)]] = clusters[good & (known >= 0)]
    return clusters.where(known < 0, homes[known]).numpy(), fit.where(known < 0, torch.inf).numpy()


def _vectors(scorer: Scorer, samples: Samples) -> tuple[Tensor, Tensor, ImageIssues]:
    """Vectors (N, d) for each side, whose product is the mean of a pair's scores both ways; and the images' issues."""
    encoded = scorer.encode(samples, "gallery")
    as_probes = scorer.as_probes(encoded) if scorer.backend.sides_agree else scorer.encode(samples, "probe")
    probes, entries = as_probes.codes["vector"], encoded.codes["vector"]
    if scorer.backend.context.sided:
        probes, entries = torch.cat([probes, entries], 1) / 2, torch.cat([entries, probes], 1)
    return probes, entries, ImageIssues.of(scorer.front_end, samples, encoded)
