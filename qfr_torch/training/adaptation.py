"""Moving a fitted model to new cameras, with or without labels."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends.base import Backend, required
from qfr_torch.base.errors import InputError, require_kind
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials, deal, permutation
from qfr_torch.metrics.distribution import Distribution
from qfr_torch.model.signature import norm_range
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.precision import full_precision
from qfr_torch.training.cleaning import clean
from qfr_torch.training.fitting import train
from qfr_torch.training.held_out import Part, calibrate, divide_people, score_parts
from qfr_torch.training.options import MethodConfig

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_FEWEST_UNLABELLED, _MOST_UNLABELLED = 100, 8192
"""Clustering compares every pair, and more images than these change the projection little."""


@full_precision()
@torch.inference_mode(False)
def adapt(
    verifier: Verifier,
    samples: Samples,
    *,
    seed: int = 0,
    device: str | torch.device = "cpu",
    writer: SummaryWriter | None = None,
) -> Verifier:
    """A new verifier for photos like ``samples``, with thresholds for them.

    A bilinear model gets a new projection, which needs no ``subjects`` even if the samples hold repeats of a person.
    With subjects any model is calibrated anew, and a bilinear one is trained afresh if held-out people favour that.
    """
    require_kind("samples", samples, Samples)
    if verifier.method.black_boxes:
        raise InputError("a model of a black box's scores cannot adapt; train again on the new camera's scores")
    source = deepcopy(verifier).cpu().float()
    if samples.subjects is None:
        adapted = _without_labels(source, samples, seed)
    else:
        trials, left_out = clean(define_trials(samples))
        left_out.warn()
        adapted = _with_labels(source, trials, seed)
        if source.backend.adapts:
            from qfr_torch.training.lightning import LightningEngine

            engine = LightningEngine(seed, torch.device(device), writer, source.method.name)
            fresh, _ = train(MethodConfig(source.method), trials, None, engine)
            adapted = fresh if _clearly_better(fresh, adapted, trials) else adapted
    if (signature := adapted.front_end.signature).norms is not None:
        adapted.front_end.signature = replace(
            signature, norms=norm_range(required(samples[~samples.failed].embeddings))
        )
    return adapted.to(device)


def impostors_in(mixture: Distribution) -> Distribution:
    r"""The impostors' part of a ``mixture`` of calibrated ratios.

    If a share :math:`\pi` of the pairs is genuine, which EM finds, one with the ratio :math:`s` is an impostor pair
    with the probability :math:`(1 - \pi) / (1 - \pi + \pi e^s)`.
    """
    ratios, counts = (torch.from_numpy(values).flip(0) for values in mixture.condensed())
    genuine = torch.full_like(ratios, 0.01)
    for _ in range(200):
        genuine = (ratios + (genuine @ counts / mixture.total).clamp(1e-9, 0.5).logit()).sigmoid()
    # Rounding the running sum from the top keeps the tail right where single pairs would round to nothing.
    above = (counts * (1 - genuine)).cumsum(0).round().long().numpy()
    return Distribution(ratios, np.diff(above, prepend=0))


def _clearly_better(first: Verifier, second: Verifier, trials: Trials) -> bool:
    """Whether ``first`` has the lower held-out cost, by a margin that grows as the people it rests on get fewer."""
    costs = [model.held_out["methods"][model.method.name]["min_cllr"] for model in (first, second)]
    return costs[0] < costs[1] * (1 - 0.5 / int((trials.known_people.bincount() > 1).sum()) ** 0.5)


def _with_labels(source: Verifier, trials: Trials, seed: int) -> Verifier:
    trials = trials.by_image() if source.backend.pools else trials
    masks = divide_people(trials, source.backend.most_parts, seed)
    backend, without_each_part = _adapt_backend(
        source, trials.samples, trials.known_people, torch.stack(masks).int().argmax(0)
    )
    parts = [Part.of(rows, trials, source.front_end, seed) for rows in masks]
    calibration, figures = calibrate(source.method, parts, without_each_part, backend, affine=backend.calibrated)
    return Verifier(source.method, source.front_end, backend, calibration, figures)


def _without_labels(source: Verifier, samples: Samples, seed: int) -> Verifier:
    if not source.backend.adapts:
        raise InputError(f"only bilinear on the cosine adapts without labels; give {source.method.name} subjects")
    usable = (~samples.failed).nonzero()[:, 0]
    if len(usable) < _FEWEST_UNLABELLED:
        raise InputError(f"adapting without labels needs {_FEWEST_UNLABELLED} usable images, and has {len(usable)}")
    chosen = usable[permutation(len(usable), seed)[:_MOST_UNLABELLED]]
    trials = define_trials(samples[chosen].replace(subjects=chosen, templates=None, groups=None))
    # Parts are dealt by image. By person they would hold several times the share of genuine pairs, which hide the tail.
    numbers = deal(trials.known_people, source.backend.most_parts, seed)
    backend, without_each_part = _adapt_backend(source, trials.samples, None, numbers)
    parts = [Part.of(numbers == number, trials, source.front_end, seed) for number in numbers.unique()]
    calibration = deepcopy(source.calibration)
    calibration.fit_thresholds(impostors_in(score_parts(parts, without_each_part, calibration).impostor))
    return Verifier(source.method, source.front_end, backend, calibration)


@torch.no_grad()
def _adapt_backend(
    source: Verifier, samples: Samples, people: Tensor | None, parts: Tensor
) -> tuple[Backend, Sequence[Backend]]:
    """The back end for ``samples``, adapted if it can and should be; and likewise without each of their ``parts``."""
    backend, front_end = source.backend, source.front_end
    if backend.adapts:
        embeddings, features = front_end(front_end.read(samples))
        # With photos of the training kind, adapting could only lose what labels taught the model.
        if backend.has_drifted(embeddings, features) or not _keeps_its_rate(source, samples):
            ignored = [
                number for number, feature in enumerate(front_end.describe_features()) if feature.camera_specific
            ]
            return backend.adapted(embeddings, features, people, parts, ignored)
    return backend, [backend] * len(parts.unique())


def _keeps_its_rate(verifier: Verifier, samples: Samples) -> bool:
    """Whether the threshold for an FMR of a tenth about holds. That rate is too high for unknown repeats to matter."""
    few = samples[:: -(-len(samples) // 1024)]
    scores = verifier.score(few, few)[np.not_equal.outer(few.column("subjects"), few.column("subjects"))]
    return verifier.calibration.supports(0.1) and bool((scores >= verifier.threshold(0.1)).float().mean() < 0.13)
