"""The genuine pairs with the lowest scores and the impostor pairs with the highest, which are often wrong labels."""

from collections.abc import Iterable
from typing import NamedTuple

import torch

from qfr_torch.data.pairs import PairList
from qfr_torch.data.trials import Trials
from qfr_torch.model.trial_scorer import MOST_KEPT, Block, TrialScorer

WORST_PAIRS = 6


class WorstPair(NamedTuple):
    """A pair's score and class, and the ``names`` of its two sides, with their ``paths`` if they are photos."""

    score: float
    genuine: bool
    names: list[str]
    paths: list[str]


def find_worst(scorer: TrialScorer, trials: Trials, sample: PairList) -> list[WorstPair]:
    """The worst of ``trials``; or where they are too many to score again, of a scored ``sample`` of them."""
    if len(trials.rows) < 2:
        return []
    blocks: Iterable[Block] = [Block(sample.probes, sample.gallery, sample.scores, sample.genuine)]
    found, names, paths = [], trials.rows.names, trials.rows.extra.get("path")
    for block in scorer.blocks(trials) if len(sample) < len(trials) <= MOST_KEPT else blocks:
        for genuine in (False,) if block.genuine is None else (False, True):
            badness = (-block.scores if genuine else block.scores).nan_to_num(-torch.inf)
            badness = badness if block.genuine is None else badness.masked_fill(block.genuine != genuine, -torch.inf)
            values, places = badness.flatten().topk(min(WORST_PAIRS, badness.numel()))
            cells = torch.unravel_index(places[values > -torch.inf], badness.shape)
            sides = torch.stack([side.expand_as(badness)[cells] for side in (block.probes, block.gallery)], 1)
            for score, rows in zip(block.scores[cells].tolist(), sides.tolist(), strict=True):
                found.append(
                    WorstPair(score, genuine, names[rows].tolist(), [] if paths is None else paths[rows].tolist())
                )
    return worst_of([pair for share in scorer.processes.gather(found) for pair in share])


def worst_of(pairs: list[WorstPair]) -> list[WorstPair]:
    """The worst few genuine ``pairs``, and then impostor ones. A pair that comes twice counts once."""
    ascending = sorted({tuple(sorted(pair.names)): pair for pair in pairs}.values())
    genuine, impostor = ([pair for pair in ascending if pair.genuine == kind] for kind in (True, False))
    return genuine[:WORST_PAIRS] + impostor[::-1][:WORST_PAIRS]
