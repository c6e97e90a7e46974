"""Training the ensemble, each member without one part of the people."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from qfr_torch.backends.bilinear.caution import line_of
from qfr_torch.backends.bilinear.network import Ensemble, Line, ratios, with_side
from qfr_torch.backends.bilinear.objective import cost
from qfr_torch.backends.bilinear.pairs import PairList, chances
from qfr_torch.backends.engine import Engine
from qfr_torch.codes import SIDES
from qfr_torch.evaluation.metrics import eer

_BATCH = 512
_LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Syllabus:
    """What the ensemble learns from.

    Attributes:
        inputs, parts: (R, I) and (R,), of R images and templates.
        lessons: Lists of pairs of those rows, each with its share of a batch.
    """

    inputs: Tensor
    parts: Tensor
    sided: bool
    lessons: list[tuple[PairList, float]]

    @cached_property
    def sides(self) -> Tensor:
        """(2, R, I + 1) the inputs of each row as a probe and as a gallery entry."""
        return torch.stack([with_side(self.inputs, side, self.sided) for side in SIDES])

    @torch.no_grad()
    def held_out_ratios(self, ensemble: Ensemble, pairs: PairList) -> Tensor:
        """The ratios (T,) of ``pairs`` inside the parts, each by the member that does not learn from its part."""
        members, device = len(ensemble.hidden_weight), ensemble.signs.device
        terms = [ensemble(side.to(device).expand(members, -1, -1)).cpu() for side in self.sides]
        probes, gallery = (side[self.parts[rows], rows] for side, rows in zip(terms, pairs.rows.T, strict=True))
        return ratios(pairs.scores, probes, gallery, ensemble.signs.cpu())

    def draw(self, steps: int, line: Line, fmr: float) -> tuple[PairList, Tensor]:
        """The pairs of every batch and their weights, by member, then by place in the batch, then by step."""
        drawn, weights = [], []
        favours = [chances(pairs, line, fmr) for pairs, _ in self.lessons]
        for member in range(int(self.parts.max()) + 1):
            for (pairs, share), favour in zip(self.lessons, favours, strict=True):
                allowed, count = (self.parts[pairs.rows] != member).all(1), round(share * _BATCH / 2) * steps
                for kind in (pairs.genuine, ~pairs.genuine):
                    # A short trial list may leave a member no pair of one class; its own part's then stand in.
                    choices = (allowed & kind if (allowed & kind).any() else kind).nonzero()[:, 0]
                    # torch.multinomial refuses more than 2²⁴ categories.
                    ladder = favour[choices].double().cumsum(0)
                    chosen = choices[torch.searchsorted(ladder, torch.rand(count).double() * ladder[-1])]
                    drawn.append(pairs.pick(chosen))
                    weights.append(favour[choices].mean() / favour[chosen])
        return PairList.join(drawn), torch.cat(weights)


def train_ensemble(
    syllabus: Syllabus, held_out: PairList, engine: Engine, *, fmr: float, decay: float, steps: int
) -> Ensemble:
    """Trains from the calibration of the pairs ``held_out``, whose EER it logs on the way."""
    members, line = int(syllabus.parts.max()) + 1, line_of(held_out)
    ensemble = Ensemble(members, syllabus.sides.shape[2], line)
    drawn, weights = syllabus.draw(steps, line, fmr)
    rows, scores, genuine, weights, inputs = (
        values.to(engine.device) for values in (*drawn, weights, syllabus.sides.flatten(0, 1))
    )
    rows[:, 1] += len(syllabus.inputs)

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
        found = syllabus.held_out_ratios(ensemble, held_out)
        return eer(found[held_out.genuine], found[~held_out.genuine])

    batches = torch.arange(len(rows)).view(members, -1, steps).permute(2, 0, 1)
    engine.watching("networks", validate).descend(ensemble, loss, list(batches), optimisers)
    return ensemble
