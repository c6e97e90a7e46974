"""Limiting what any one quality measure can buy an impostor.

A measure comes with the image, so it may be wrong, or chosen. Each is set to an extreme on both sides of held-out
impostor pairs. If that lets in too many of them, the front end is made to clamp it on that side until it does not.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import pstdev

import torch
from torch import Tensor

from qfr_torch.backends.base import Backend
from qfr_torch.data.trials import permutation
from qfr_torch.metrics.rates import highest_rejected
from qfr_torch.metrics.summary import DEFAULT_FMR
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.training.held_out import HeldOutScores, Part

_MOST_GAIN = 1.8
"""How many times the false matches an extreme value may bring."""
_QUANTILES = (0.01, 0.99, 0.05, 0.95)
"""The milder two matter where the others are so unusual that the features would not be believed at all."""
_STEPS = (0.7, 0.45, 0.2, 0.0)
"""The limits that are tried in turn, as shares of the extreme."""
_ROWS = 600
"""So many images of each part give some hundreds of false matches at the default rate."""
_FEWEST_FALSE_MATCHES = 50
"""With fewer pairs the rate is raised, up to a tenth, until it has so many."""


@torch.no_grad()
def limit_features(
    front_end: FrontEnd, measures: Tensor, parts: Sequence[Part], backends: Sequence[Backend], fmr: float, seed: int
) -> None:
    """Sets the limits of ``front_end``, and of those of the ``parts``, each of which has its back end beside it.

    ``measures`` (N, F) are the training samples' own features.
    """
    tests = [
        (few, backend) for part, backend in zip(parts, backends, strict=True) if len((few := _few(part, seed)).trials)
    ]
    impostor = HeldOutScores([part for part, _ in tests], [backend for _, backend in tests]).together.impostor
    if impostor.total < 10 * _FEWEST_FALSE_MATCHES:
        return
    rate = max(fmr, DEFAULT_FMR, _FEWEST_FALSE_MATCHES / impostor.total)
    threshold, allowed = float(highest_rejected(impostor, rate)), _MOST_GAIN * rate * impostor.total
    scale, names = front_end.features.standardiser, front_end.feature_names()

    def set_limit(side: int, place: int, limit: float) -> None:
        for each in (front_end, *(part.front_end for part in parts)):
            each.features.limits[side, place] = limit

    for column, name in enumerate(front_end.signature.measures):
        values = measures[:, column].float().cpu()
        if name not in names or not scale.gain[place := names.index(name)]:
            continue
        for quantile in _QUANTILES:
            value, side, counts = values[values.isfinite()].quantile(quantile), int(quantile > 0.5), {}
            now = float(front_end.features.limits[side, place])
            extreme = float((value - scale.centre[place]) * scale.gain[place])
            # A skewed measure can have even its 95th percentile below its mean, where no limit on this side helps.
            for limit in (
                now,
                *(extreme * step for step in _STEPS if extreme * now >= 0 and abs(extreme * step) < abs(now)),
            ):
                set_limit(side, place, limit)
                each = [_false_matches(part, backend, column, value, threshold) for part, backend in tests]
                # Behind a black box only the features tell of quality, and what one buys varies widely between people.
                counts[limit] = sum(each) + len(each) * pstdev(each) * bool(front_end.black_boxes)
                if counts[limit] <= allowed:
                    break
            set_limit(side, place, min(counts, key=counts.__getitem__))


def _few(part: Part, seed: int) -> Part:
    """``part`` with a few of its trials."""
    trials = part.trials
    if trials.layout == "list":
        return replace(part, trials=trials.listing(trials.sample(0, _ROWS**2 // 8, seed)))
    if trials is not part.enrolled:
        return replace(
            part, trials=trials.probed_by(trials.mask(trials.probes[permutation(len(trials.probes), seed)[:_ROWS]]))
        )
    trials = trials.among(trials.mask(permutation(len(trials.rows), seed)[:_ROWS]))
    return replace(part, trials=trials, enrolled=trials)


def _false_matches(part: Part, backend: Backend, column: int, value: Tensor, threshold: float) -> int:
    """How many impostor pairs of ``part`` score above ``threshold`` when every image has ``value`` in ``column``."""
    samples = part.enrolled.samples
    assert samples.features is not None
    altered = samples.replace(features=samples.features.float().cpu().index_fill(1, torch.tensor(column), value))
    scorer = replace(part, enrolled=replace(part.enrolled, samples=altered)).scorer(backend)
    above = ((block.scores > threshold, block.genuine) for block in scorer.blocks(part.trials))
    return sum(int((accepted if genuine is None else accepted & ~genuine).sum()) for accepted, genuine in above)
