"""Searches of a watch list: ranks, and false negatives at a rate of false positives."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from qfr_torch import metrics
from qfr_torch.data.trials import Trials
from qfr_torch.metrics.summary import rate_key
from qfr_torch.model.trial_scorer import TrialScorer

RANKS = (1, 5, 10)
FPIRS = (0.1, 0.05, 0.01)
MOST_RANKS = 20
_MOST_PROBES = 10_000


class Searches(NamedTuple):
    """For each probe: its mate's score and rank, or −∞ and ∞; and the best other score, as if it were not enrolled."""

    mate: np.ndarray
    rank: np.ndarray
    rival: np.ndarray
    enrolled: np.ndarray
    gallery_size: int


def watch_list(trials: Trials, seed: int) -> Trials:
    """The trials as probes and a gallery. Without roles, one image of each person, drawn at random, is enrolled."""
    probes, gallery = torch.arange(len(trials.probes)), torch.arange(len(trials.gallery))
    if trials.layout == "triangle":
        sizes = trials.known_people[trials.probes].unique_consecutive(return_counts=True)[1]
        draws = torch.rand(len(sizes), generator=torch.Generator().manual_seed(seed), dtype=torch.float32)
        gallery = sizes.cumsum(0) - sizes + (draws * sizes).long()
        probes = probes[~torch.isin(probes, gallery)]
    probes = probes[:: -(-len(probes) // _MOST_PROBES) or 1]
    given = None if trials.given is None else trials.given[:, probes][:, :, gallery]
    return replace(trials, probes=trials.probes[probes], gallery=trials.gallery[gallery], layout="grid", given=given)


def search(scorer: TrialScorer, trials: Trials) -> Searches:
    """Searches the gallery of a :func:`watch_list` with each probe. A probe without any score is left out."""
    like, most = scorer.scorer.like, MOST_RANKS
    mate = torch.full((len(trials.rows),), -torch.inf, dtype=torch.float64, device=like.device)
    rivals = mate[:, None].repeat(1, most)
    for block in scorer.blocks(trials):
        rows, scores = block.probes[:, 0], block.scores.nan_to_num(-torch.inf)
        if block.genuine is not None:
            mate[rows] = torch.maximum(mate[rows], scores.masked_fill(~block.genuine, -torch.inf).amax(1))
            scores.masked_fill_(block.genuine, -torch.inf)
        best = scores.topk(min(most, scores.shape[1]), sorted=False).values
        rivals[rows] = torch.cat([rivals[rows], best], 1).topk(most).values
    mates, others = zip(*scorer.processes.gather((mate.cpu(), rivals.cpu())), strict=True)
    mate, rivals = torch.stack(mates).amax(0), torch.cat(others, 1).topk(most).values
    rank = (1 + (rivals >= mate[:, None]).sum(1).double()).where(mate.isfinite(), torch.inf)
    enrolled = torch.isin(trials.known_people, trials.known_people[trials.gallery])
    searched = rivals[:, 0].isfinite()
    found, place, rival, known = (column[searched].numpy() for column in (mate, rank, rivals[:, 0], enrolled))
    return Searches(found, place, rival, known, len(trials.gallery))


def identification_figures(parts: list[Searches]) -> dict[str, Any]:
    """The share of enrolled probes whose mate is within each rank, and of those missed at each FPIR."""
    mate, rank, rival, enrolled = (np.concatenate(column) for column in list(zip(*parts, strict=True))[:4])
    if not enrolled.any():
        return {}
    mate, rank = mate[enrolled], rank[enrolled]
    thresholds = {fpir: metrics.threshold_at_fmr(rival, fpir) for fpir in FPIRS if fpir * len(rival) >= 1}
    return {
        "gallery_size": round(float(np.mean([part.gallery_size for part in parts]))),
        "rank": {str(k): float(np.mean(rank <= k)) for k in RANKS},
        "cmc": [float(np.mean(rank <= k)) for k in range(1, MOST_RANKS + 1)],
        "fnir_at_fpir": {rate_key(fpir): float(np.mean((mate < t) | (rank > 1))) for fpir, t in thresholds.items()},
    }
