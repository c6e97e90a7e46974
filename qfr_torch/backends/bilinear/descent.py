"""Training the ensemble, each member without one part of the people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from qfr_torch.backends.bilinear.network import Ensemble, Line, ratios
from qfr_torch.backends.bilinear.objective import cost
from qfr_torch.backends.bilinear.pairs import PairList, chances
from qfr_torch.backends.engine import Engine
from qfr_torch.evaluation.metrics import eer

_BATCH = 512
_LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Table:
    """The network's ``inputs`` (2, R, I) for R images and templates on either side, and their ``parts`` (R,)."""

    inputs: Tensor
    parts: Tensor

    @torch.no_grad()
    def held_out_ratios(self, ensemble: Ensemble, pairs: PairList) -> Tensor:
        """The ratios (T,) of ``pairs`` inside the parts, each by the member that does not learn from its part."""
        members, device = len(ensemble.hidden_weight), ensemble.signs.device
        terms = [ensemble(side.to(device).expand(members, -1, -1)).cpu() for side in self.inputs]
        probes, gallery = (side[self.parts[rows], rows] for side, rows in zip(terms, pairs.rows.T, strict=True))
        return ratios(pairs.scores, probes, gallery, ensemble.signs.cpu())


def train_ensemble(
    table: Table,
    lessons: Sequence[tuple[PairList, float]],
    held_out: PairList,
    engine: Engine,
    *,
    line: Line,
    fmr: float,
    decay: float,
    steps: int,
) -> Ensemble:
    """Trains from ``line`` on each list of ``lessons`` for its share of a batch, and logs the EER of ``held_out``."""
    members = int(table.parts.max()) + 1
    ensemble = Ensemble(members, table.inputs.shape[2], line)
    drawn, weights = _draw(lessons, table.parts, steps, line, fmr)
    rows, scores, genuine, weights, inputs = (
        values.to(engine.device) for values in (*drawn, weights, table.inputs.flatten(0, 1))
    )
    rows[:, 1] += len(table.parts)

    def loss(batch: Tensor) -> Tensor:
        both = inputs.index_select(0, rows[batch].mT.flatten()).unflatten(0, (members, -1))
        probes, gallery = ensemble(both).chunk(2, 1)
        costs = cost(ratios(scores[batch], probes, gallery, ensemble.signs), genuine[batch], fmr)
        return (costs * weights[batch]).mean() + decay * ensemble.penalty()

    def optimisers() -> dict[str, Any]:
        adam = torch.optim.Adam(ensemble.parameters(), _LEARNING_RATE, betas=(0.9, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: min(1, 2 * (1 - step / steps)))
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def validate() -> float:
        found = table.held_out_ratios(ensemble, held_out)
        return eer(found[held_out.genuine], found[~held_out.genuine])

    batches = torch.arange(len(rows)).view(members, -1, steps).permute(2, 0, 1)
    engine.watching("networks", validate).descend(ensemble, loss, list(batches), optimisers)
    return ensemble


def _draw(
    lessons: Sequence[tuple[PairList, float]], parts: Tensor, steps: int, line: Line, fmr: float
) -> tuple[PairList, Tensor]:
    """The pairs of every batch and their weights, by member, then by place in the batch, then by step."""
    drawn, weights = [], []
    favours = [chances(pairs, line, fmr) for pairs, _ in lessons]
    for member in range(int(parts.max()) + 1):
        for (pairs, share), favour in zip(lessons, favours, strict=True):
            allowed = (parts[pairs.rows] != member).all(1)
            for kind in (pairs.genuine, ~pairs.genuine):
                # A short trial list may leave a member no pair of one class; the others' pairs then stand in.
                pool = (allowed & kind if (allowed & kind).any() else kind).nonzero()[:, 0]
                # torch.multinomial refuses more than 2²⁴ categories.
                ladder = favour[pool].double().cumsum(0)
                places = torch.searchsorted(ladder, torch.rand(round(share * _BATCH / 2) * steps).double() * ladder[-1])
                drawn.append(pairs.pick(pool[places]))
                weights.append(favour[pool].mean() / favour[pool[places]])
    return PairList.join(drawn), torch.cat(weights)
