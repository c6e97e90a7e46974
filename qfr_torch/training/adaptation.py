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
from qfr_torch.data.retake import common_defects
from qfr_torch.data.samples import Samples, without_placeholders
from qfr_torch.data.sketch import sketch
from qfr_torch.data.trials import Trials, deal, permutation
from qfr_torch.metrics.thresholds import COHORT_RATES, FEWEST_PEOPLE, Thresholds
from qfr_torch.model.cohort import cohort_thresholds
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.signature import norm_range
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.precision import full_precision
from qfr_torch.training import drafts
from qfr_torch.training.cleaning import clean, surplus
from qfr_torch.training.held_out import Part, calibrate, divide_people
from qfr_torch.training.options import MethodConfig
from qfr_torch.training.supervised import train
from qfr_torch.training.unlabelled import labelled_rows, lacks_labels

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_FEWEST_UNLABELLED, _MOST_UNLABELLED = 100, 8192
"""Clustering compares every pair, and more images than these change the projection little."""
_MOST_HELD_OUT = 1000
_MANY_IMAGES, _REPEATS_A_DIMENSION = 5, 4
"""A projection is learnt from clusters if the median image's has so many, and they are so many for its size. Otherwise
statistics over all the images serve better. Chosen on the moves between CFP, LFW and Yale B."""
_FEW_PEOPLE = f"these images are mostly of a few people; adapt on {FEWEST_PEOPLE} or more, or give subjects"
_NEW_KIND = 0.1
"""Ten times the share of unfamiliar images that the training kind has."""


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
    if unlabelled := lacks_labels(samples := without_placeholders(samples)):
        adapted = _without_labels(source, samples, seed)
    else:
        trials = define_trials(labelled_rows(samples))
        trials, left_out = clean(trials.by_image() if source.backend.pools else trials)
        left_out.warn()
        source.method = replace(source.method, labelled=True)
        source.backend.context = source.method.context
        adapted = _with_labels(source, trials, seed)
        if source.backend.adapts:
            from qfr_torch.training.lightning import LightningEngine

            engine = LightningEngine(seed, torch.device(device), writer, source.method.name)
            fresh, _ = train(MethodConfig(source.method), trials, None, engine)
            adapted = fresh if _clearly_better(fresh, adapted, trials) else adapted
    signature = adapted.front_end.signature
    norms = signature.norms and norm_range(required(samples[~samples.failed].embeddings))
    # Without labels, the model has not learnt who is who among them.
    sketches = source.front_end.signature.sketches + (() if unlabelled else (sketch(samples),))
    embedder, defects = signature.embedder and (samples.embedder or signature.embedder), common_defects(samples.retake)
    adapted.front_end.signature = replace(signature, norms=norms, sketches=sketches, embedder=embedder, defects=defects)
    return adapted.to(device)


def _clearly_better(first: Verifier, second: Verifier, trials: Trials) -> bool:
    """Whether ``first`` has the lower held-out cost, by a margin that grows as the people it rests on get fewer."""
    costs = [model.held_out["methods"][model.method.name]["min_cllr"] for model in (first, second)]
    return costs[0] < costs[1] * (1 - 0.5 / int((trials.known_people.bincount() > 1).sum()) ** 0.5)


def _with_labels(source: Verifier, trials: Trials, seed: int) -> Verifier:
    masks = divide_people(trials, source.backend.most_parts, seed)
    backend, without_each_part = _adapt_backend(
        source, trials.samples, trials.known_people, torch.stack(masks).int().argmax(0)
    )
    parts = [Part.of(rows, trials, source.front_end, seed) for rows in masks]
    calibration, figures = calibrate(source.method, parts, without_each_part, backend, affine=backend.calibrated)
    return Verifier(source.method, source.front_end, backend, calibration, figures)


@torch.no_grad()
def _without_labels(source: Verifier, samples: Samples, seed: int) -> Verifier:
    if not source.backend.adapts:
        raise InputError(f"only bilinear on the cosine adapts without labels; give {source.method.name} subjects")
    usable = (~samples.failed).nonzero()[:, 0]
    if len(usable) < _FEWEST_UNLABELLED:
        raise InputError(f"adapting without labels needs {_FEWEST_UNLABELLED} usable images, and has {len(usable)}")
    chosen = samples[usable[permutation(len(usable), seed)[:_MOST_UNLABELLED]]]
    chosen = chosen.replace(templates=None, groups=None)
    # On another kind of photo the model may find everyone alike, so the cosine says who is who.
    if new_kind := bool((source.trust(chosen) < 1).float().mean() > _NEW_KIND):
        found = drafts.with_people(drafts.draft("raw", chosen, seed, torch.device("cpu")), chosen)
        drafts.require_variety(found, chosen)
    else:
        found = drafts.with_people(drafts.wary_of_defects(deepcopy(source), chosen), chosen)
    found = drafts.population_of(found)
    if len(found) < drafts.FEWEST_IN_A_POPULATION or len(found.numbered().unique()) < FEWEST_PEOPLE:
        raise InputError(_FEW_PEOPLE)

    adapted, held_out = _adapted_to(source, found, torch.zeros(len(found), dtype=torch.long), seed)
    if held_out.maps:
        clustered = drafts.with_people(adapted, chosen, to_learn_from=True)
        clustered = clustered[~surplus(clustered.numbered())]
        people, needed = clustered.numbered(), _REPEATS_A_DIMENSION * required(found.embeddings).shape[1]
        if (sizes := people.bincount())[people].median() >= _MANY_IMAGES and (sizes - 1).sum() >= needed:
            adapted, held_out = _adapted_to(source, clustered, people, seed)
        elif not new_kind and len(found.numbered().unique()) < drafts.FEWEST_IN_A_POPULATION:
            adapted, held_out = source, Thresholds(source.calibration)  # So few would only spoil the projection.
    sides = (chosen[chosen.roles == "probe"], chosen[chosen.roles == "enrol"]) if chosen.has_sides else chosen
    # Pairs that share a defect will be decided if it is common here, so the thresholds must hold for them.
    adapted.front_end.signature = replace(adapted.front_end.signature, defects=common_defects(samples.retake))
    if not (thresholds := cohort_thresholds(Scorer.of(adapted), sides)).cohort_images:
        raise InputError(_FEW_PEOPLE)
    calibration = replace(thresholds, maps=thresholds.maps + held_out.maps).as_calibration()
    return Verifier(source.method, adapted.front_end, adapted.backend, calibration)


def _adapted_to(source: Verifier, found: Samples, people: Tensor, seed: int) -> tuple[Verifier, Thresholds]:
    """A copy of ``source`` for the images ``found``, and the thresholds that strangers whom it has not seen need.

    A projection makes its own images less alike than any others. So each is scored by one that was fitted without it.
    """
    copy, parts = deepcopy(source), deal(found.numbered(), source.backend.most_parts, seed)
    backend, without_each_part = _adapt_backend(copy, found, people, parts)
    if backend is copy.backend:
        return copy, Thresholds(copy.calibration)
    impostor = []
    for part, other in enumerate(without_each_part):
        own = found[parts == part][:_MOST_HELD_OUT]
        scores = Verifier(copy.method, copy.front_end, other, copy.calibration).score(own, own)
        impostor.append(scores[own.numbered()[:, None] != own.numbered()])
    thresholds = Thresholds(copy.calibration).raised_by(torch.cat(impostor), COHORT_RATES)
    return Verifier(copy.method, copy.front_end, backend, copy.calibration), thresholds


@torch.no_grad()
def _adapt_backend(
    source: Verifier, samples: Samples, people: Tensor, parts: Tensor
) -> tuple[Backend, Sequence[Backend]]:
    """The back end for ``samples``, adapted if it can and should be; and likewise without each of their ``parts``.

    The front end of ``source`` is made familiar with their features, if it is not.
    """
    backend, front_end = source.backend, source.front_end
    columns = front_end.project(front_end.read(samples))
    if new_kind := bool((front_end.features(columns)[1] < 1).float().mean() > _NEW_KIND):
        front_end.features.fit_familiarity(columns)
    if backend.adapts:
        embeddings, features = front_end(front_end.read(samples))
        # With photos of the training kind, adapting could only lose what labels taught the model.
        if new_kind or backend.has_drifted(embeddings, features) or not _keeps_its_rate(source, samples):
            return backend.adapted(
                embeddings, features, people, parts, list(front_end.features.camera_specific_numbers)
            )
    return backend, [backend] * len(parts.unique())


def _keeps_its_rate(verifier: Verifier, samples: Samples) -> bool:
    """Whether the threshold for an FMR of a tenth about holds. That rate is too high for unknown repeats to matter."""
    few = samples[:: -(-len(samples) // 1024)]
    scores = verifier.score(few, few)[np.not_equal.outer(few.column("subjects"), few.column("subjects"))]
    return verifier.calibration.supports(0.1) and bool((scores >= verifier.threshold(0.1)).float().mean() < 0.13)
