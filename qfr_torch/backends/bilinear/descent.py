"""Training the ensemble, each member without one part of the people."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Generator, Tensor

from qfr_torch.backends.bilinear.fallback import calibration_of
from qfr_torch.backends.bilinear.sampling import draw_rates
from qfr_torch.backends.bilinear.terms import Ensemble, cost, ratios, with_side
from qfr_torch.backends.engine import Engine
from qfr_torch.data.pairs import PairList
from qfr_torch.metrics.calibration import AffineMap
from qfr_torch.metrics.rates import eer
from qfr_torch.numerics.codes import SIDES

_BATCH = 512
_LEARNING_RATE = 0.01


@dataclass(frozen=True)
class PairSampler:
    """Draws the ensemble's batches from lists of pairs among R images and templates.

    Attributes:
        inputs: (R, I) the networks' inputs.
        parts: (R,) the part of the people that each row is in. Member m never learns from part m.
        sided: Whether probes and gallery entries are different kinds of image.
        lists: Pairs of those rows, each list with its share of a batch.
    """

    inputs: Tensor
    parts: Tensor
    sided: bool
    lists: list[tuple[PairList, float]]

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

    def draw(self, steps: int, calibration: AffineMap, fmr: float, generator: Generator) -> tuple[PairList, Tensor]:
        """The pairs of every batch and their weights, by member, then by place in the batch, then by step."""
        drawn, weights = [], []
        all_rates = [draw_rates(pairs, calibration, fmr) for pairs, _ in self.lists]
        for member in range(int(self.parts.max()) + 1):
            for (pairs, share), rates in zip(self.lists, all_rates, strict=True):
                allowed = (self.parts[pairs.probes] != member) & (self.parts[pairs.gallery] != member)
                for kind in (pairs.genuine, ~pairs.genuine):
                    # A short trial list may leave a member no pair of one class; its own part's then stand in.
                    choices = (allowed & kind if (allowed & kind).any() else kind).nonzero()[:, 0]
                    chosen = choices[_multinomial(rates[choices], round(share * _BATCH / 2) * steps, generator)]
                    drawn.append(pairs[chosen])
                    weights.append(rates[choices].mean() / rates[chosen])
        return PairList.join(drawn), torch.cat(weights)


def train_ensemble(
    sampler: PairSampler,
    held_out: PairList,
    engine: Engine,
    generator: Generator,
    *,
    fmr: float,
    decay: float,
    steps: int,
) -> Ensemble:
    """Trains by Adam, starting from the calibration of the pairs ``held_out``, whose EER it logs on the way."""
    members, calibration = int(sampler.parts.max()) + 1, calibration_of(held_out)
    ensemble = Ensemble(members, sampler.sides.shape[2], calibration, generator)
    drawn, weights = sampler.draw(steps, calibration, fmr, generator)
    rows, scores, genuine, weights, inputs = (
        values.to(engine.device)
        for values in (drawn.rows, drawn.scores, drawn.genuine, weights, sampler.sides.flatten(0, 1))
    )
    rows[:, 1] += len(sampler.inputs)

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
        return eer(*held_out.scored(sampler.held_out_ratios(ensemble, held_out)).classes)

    batches = torch.arange(len(rows)).view(members, -1, steps).permute(2, 0, 1)
    engine.with_validation("networks", validate).descend(ensemble, loss, list(batches), optimisers)
    return ensemble


def _multinomial(weights: Tensor, count: int, generator: Generator) -> Tensor:
    """``count`` draws with replacement. ``torch.multinomial`` refuses more than 2²⁴ ``weights``."""
    cumulative, uniform = weights.double().cumsum(0), torch.rand(count, generator=generator, dtype=torch.float32)
    return torch.searchsorted(cumulative, uniform.double() * cumulative[-1])
