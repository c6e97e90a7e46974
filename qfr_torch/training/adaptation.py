"""Moving a fitted model to new cameras, with or without labels."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends import Backend, Bilinear
from qfr_torch.backends.base import required
from qfr_torch.backends.bilinear.transfer import guess_people, has_drifted, transfer
from qfr_torch.calibration import Calibration
from qfr_torch.data.assembly import define_trials
from qfr_torch.errors import InputError
from qfr_torch.evaluation.counting import Scorer
from qfr_torch.evaluation.distribution import Distribution
from qfr_torch.evaluation.summary import summarise
from qfr_torch.samples import Samples
from qfr_torch.signature import norm_range
from qfr_torch.training.fitting import capped, divide_people, train
from qfr_torch.training.hygiene import clean, warn_of
from qfr_torch.training.recipes import load_recipes
from qfr_torch.trials import Trials, deal, permutation
from qfr_torch.verifier import Verifier

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_FEWEST_UNLABELLED, _MOST_UNLABELLED = 100, 8192
"""Clustering compares every pair, and more images than these change the projection little."""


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
    if verifier.method.black_boxes:
        raise InputError("a model of a black box's scores cannot adapt; train again on the new camera's scores")
    verifier = deepcopy(verifier).cpu().float()
    if samples.subjects is None:
        _adapt_without_labels(verifier, samples, seed)
    else:
        trials, left_out = clean(define_trials(samples))
        warn_of(left_out)
        _adapt_with_labels(verifier, trials, seed)
        if _has_projection(verifier):
            from qfr_torch.training.lightning import LightningEngine

            (recipe,) = load_recipes([asdict(verifier.method)], {})
            fresh, _ = train(recipe, trials, None, LightningEngine(seed, torch.device(device), writer, recipe["name"]))
            verifier = fresh if _clearly_better(fresh, verifier, trials) else verifier
    if verifier.signature.norms is not None:
        verifier.signature.norms = norm_range(required(samples[~samples.failed].embeddings))
    verifier.seal()
    return verifier.to(device)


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


def _has_projection(verifier: Verifier) -> bool:
    return isinstance(verifier.backend, Bilinear) and verifier.backend.inner_product


def _clearly_better(first: Verifier, second: Verifier, trials: Trials) -> bool:
    """Whether ``first`` has the lower held-out cost, by a margin that grows as the people it rests on get fewer."""
    costs = [model.held_out["methods"][model.method.name]["min_cllr"] for model in (first, second)]
    return costs[0] < costs[1] * (1 - 0.5 / int((trials.persons.bincount() > 1).sum()) ** 0.5)


def _adapt_with_labels(verifier: Verifier, trials: Trials, seed: int) -> None:
    trials = trials.by_image() if verifier.backend.pools else trials
    parts = torch.stack(divide_people(trials, verifier.backend.most_parts, seed)).int().argmax(0)
    held_out = _move(verifier, trials.samples, trials.persons, parts)
    verifier.calibration = calibration = Calibration()
    genuine, impostor = _held_out_scores(verifier, held_out, trials, parts, seed)
    calibration.fit(genuine, impostor, verifier.calibrated)
    line = float(calibration.scale), float(calibration.shift)
    figures = summarise(genuine.mapped(*line), impostor.mapped(*line), verifier.calibrated)
    verifier.held_out = {"methods": {verifier.method.name: figures}}


def _adapt_without_labels(verifier: Verifier, samples: Samples, seed: int) -> None:
    if not _has_projection(verifier):
        raise InputError(f"only bilinear on the cosine adapts without labels; give {verifier.method.name} subjects")
    usable = (~samples.failed).nonzero()[:, 0]
    if len(usable) < _FEWEST_UNLABELLED:
        raise InputError(f"adapting without labels needs {_FEWEST_UNLABELLED} usable images, and has {len(usable)}")
    chosen = usable[permutation(len(usable), seed)[:_MOST_UNLABELLED]]
    trials = define_trials(samples[chosen].replace(subjects=chosen, templates=None, groups=None))
    # Parts are dealt by image. By person they would hold several times the share of genuine pairs, which hide the tail.
    parts = deal(trials.persons, verifier.backend.most_parts, seed)
    held_out = _move(verifier, trials.samples, None, parts)
    verifier.calibration.fit_thresholds(impostors_in(_held_out_scores(verifier, held_out, trials, parts, seed)[1]))
    verifier.held_out = {}


def _move(verifier: Verifier, samples: Samples, people: Tensor | None, parts: Tensor) -> Sequence[Backend]:
    """Moves the back end to ``samples``, if it can and should, and returns it as moved without each part."""
    source, unmoved = cast(Bilinear, verifier.backend), [verifier.backend] * len(parts.unique())
    if not _has_projection(verifier):
        return unmoved
    description = verifier.describe(verifier.read(samples)[0], len(samples))
    images = required(description.embeddings), description.features
    # With photos of the training kind, moving could only lose what labels taught the model.
    if not has_drifted(source, *images) and _keeps_its_rate(verifier, samples):
        return unmoved
    names = verifier.features.names(verifier.signature.measures)
    local = [number for number, name in enumerate(names) if name != "log_norm"]
    people = guess_people(source, *images, parts, local) if people is None else people
    verifier.backend, held_out = transfer(source, *images, people, parts, local)
    return held_out


def _keeps_its_rate(verifier: Verifier, samples: Samples) -> bool:
    """Whether the threshold for an FMR of a tenth about holds. That rate is too high for unknown repeats to matter."""
    few = samples[:: -(-len(samples) // 1024)]
    scores = verifier.score(few, few)[np.not_equal.outer(few.column("subjects"), few.column("subjects"))]
    return verifier.calibration.supports(0.1) and bool((scores >= verifier.threshold(0.1)).float().mean() < 0.13)


def _held_out_scores(
    verifier: Verifier, backends: Sequence[Backend], trials: Trials, parts: Tensor, seed: int
) -> tuple[Distribution, Distribution]:
    """The genuine and the impostor scores inside the ``parts``, each by its own back end."""
    model, scored = deepcopy(verifier), []
    for part, backend in enumerate(backends):
        model.backend, own = backend, capped(trials.among(parts == part), seed)
        if len(own):
            scored.append(Scorer(model, own).distributions(own))
    genuine, impostor = (Distribution.pool(side) for side in zip(*scored, strict=True))
    return genuine, impostor
