"""Grouping images by person, with no threshold to choose."""

import math

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import require_kind
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance
from qfr_torch.data.trials import permutation
from qfr_torch.model.cohort import check_cohort
from qfr_torch.model.decisions import DecisionRule
from qfr_torch.model.export import require_inner_product
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.precision import inference
from qfr_torch.numerics.product import product
from qfr_torch.people.linking import Constraints, Level, Linkage

_FALSE_LINKS = 0.1
"""How many false links a lone image may expect. BCubed's F is flat around it on the research data."""
_GROWTH, _HIGHEST_RATE = 1.5, 0.02
_HUB_SHARE, _REFERENCES = 0.02, 2048
_MATES, _BELOW = 20, 1.3
_ANCHORS = 1e-1, 1e-3
"""The two false match rates whose thresholds set the scale. Between and beyond them it is linear in the logarithm."""


def cluster(verifier: Verifier, samples: Samples) -> np.ndarray:
    """A number (N,) for the person in each image, from 0 for the one with most images; −1 where there is no telling.

    That is an image that cannot be used, or a poor one that resembles only other poor ones. No label is read. Two faces
    in one photo are two people.
    """
    require_kind("the model", verifier, Verifier)
    require_kind("samples", samples, Samples)
    return find_people(Scorer.of(verifier), samples.replace(subjects=None, templates=None))


@inference
def find_people(scorer: Scorer, samples: Samples, false_links: float = _FALSE_LINKS) -> np.ndarray:
    """:func:`cluster` of single images, which keeps together those with the same subject, and apart those with two."""
    require_inner_product(scorer.backend)
    found, usable = np.full(len(samples), -1), ~samples.failed.numpy()
    if not usable.any():
        return found
    samples = samples if usable.all() else samples[usable]
    rule = DecisionRule(scorer, _ANCHORS[0], check_cohort(scorer, samples))
    entries = scorer.encode(samples, "gallery")
    probes = scorer.as_probes(entries) if scorer.backend.sides_agree else scorer.encode(samples, "probe")
    doubts = rule.doubts(samples, entries)
    known = Constraints(
        _known_people(samples), torch.from_numpy(doubts.bars | (doubts.rare > 0)), _in_one_photo(samples)
    )
    at = scorer.calibration.rough_threshold if rule.cohort is None else rule.cohort.thresholds.rough_threshold
    (lax, strict), vectors = map(at, _ANCHORS), (probes.codes["vector"], entries.codes["vector"])
    del probes, entries
    if not scorer.backend.context.labelled:
        vectors = _without_hubs(*vectors, most=(strict - lax) / 2)
    level = _level(lax, strict, false_links / len(samples))
    floor = _floor(*vectors, sure=float(level(*torch.ones(2, 1))), span=strict - lax)
    linkage = Linkage(scorer, *vectors, lambda first, second: level(first, second).clamp_min(floor), known)
    del vectors
    linkage.run()
    _, clusters = first_appearance(linkage.roots.numpy())
    sizes = np.bincount(clusters)
    placed = (sizes[clusters] > 1) | ~linkage.barred.numpy()
    ranks = np.argsort(-np.bincount(clusters, placed), kind="stable").argsort()
    found[usable] = np.where(placed, ranks[clusters], -1)
    return found


def _without_hubs(probes: Tensor, entries: Tensor, most: float) -> tuple[Tensor, Tensor]:
    """Vectors (N, d + 2) whose scores are lower by how far each image's high scores stand out, up to ``most``.

    Poor photos resemble each other, which a model learns only from labels. The limit spares a person with many images.
    """
    others = entries[permutation(len(entries), 0)[:_REFERENCES].to(entries.device)]
    rank = max(2, int(_HUB_SHARE * len(others)))
    high = torch.cat([product(part, others).topk(min(rank, len(others))).values[:, -1:] for part in probes.split(4096)])
    excess = (high - high.median()).clamp(0, most)
    return torch.cat([probes, -excess, excess**0], 1), torch.cat([entries, excess**0, -excess], 1)


def _floor(probes: Tensor, entries: Tensor, sure: float, span: float) -> float:
    """The score below which no clusters join: well under the weaker of the pairs that pass as ``sure``.

    Where even those lie far above any impostor, a lower score is two people who look alike. ``span`` is the distance
    between the thresholds at the two ``_ANCHORS``.
    """
    drawn, best = permutation(len(probes), 0)[:_REFERENCES].to(probes.device), []
    for rows in drawn.split(max(1, 2**24 // len(entries))):
        scores = product(probes[rows], entries).scatter_(1, rows[:, None], -torch.inf)
        best.append(scores.topk(min(_MATES, len(entries))).values.flatten())
    passing = torch.cat(best)[torch.cat(best) > sure]
    return min(float(passing.quantile(0.25)) - _BELOW * span, sure + span / 2) if len(passing) else -math.inf


def _level(lax: float, strict: float, rate: float) -> Level:
    """The score that two clusters need, where two single images join at this false match ``rate``.

    A cluster of n images has n times a single one's chance of being the right person, and its mean score is surer too.
    So it joins at a higher rate, and the cut follows the share of genuine pairs. ``lax`` and ``strict`` are the
    thresholds at the two ``_ANCHORS``.
    """
    high, low = map(math.log, _ANCHORS)

    def level(first: Tensor, second: Tensor) -> Tensor:
        rates = (rate * torch.maximum(first, second) ** _GROWTH).clamp_max(_HIGHEST_RATE)
        return lax + (strict - lax) * (rates.log() - high) / (low - high)

    return level


def _known_people(samples: Samples) -> Tensor:
    subjects = np.full(len(samples), "") if samples.subjects is None else samples.subjects
    return torch.from_numpy(np.where(subjects == "", -1, np.unique(subjects, return_inverse=True)[1]))


def _in_one_photo(samples: Samples) -> Tensor:
    """The pairs (2, A) of faces that share a photo."""
    photos = samples.extra.get("photo", np.arange(len(samples)))
    order, pairs = np.argsort(photos, kind="stable"), [np.empty((2, 0), dtype=np.int64)]
    rows, step = np.flatnonzero(photos[order] != ""), 1
    while len(rows := rows[rows + step < len(order)]):
        rows = rows[photos[order[rows]] == photos[order[rows + step]]]
        pairs.append(np.stack([order[rows], order[rows + step]]))
        step += 1
    return torch.from_numpy(np.concatenate(pairs, 1))
