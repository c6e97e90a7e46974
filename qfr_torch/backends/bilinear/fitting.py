"""Cross-fitting: every stage learns from what the stage before it makes of people whom that has not seen."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import required
from qfr_torch.backends.bilinear.caution import line_of, reliance, steady_line
from qfr_torch.backends.bilinear.descent import Table, train_ensemble
from qfr_torch.backends.bilinear.network import with_side
from qfr_torch.backends.bilinear.pairs import PairList, cosines, random_templates, with_more_impostors
from qfr_torch.backends.bilinear.pooling import TEMPLATE_INPUTS, pool
from qfr_torch.backends.bilinear.projection import IdentityProjection, Variation
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.evidence import Evidence
from qfr_torch.codes import SIDES
from qfr_torch.errors import InputError
from qfr_torch.evaluation.metrics import cllr

if TYPE_CHECKING:
    from qfr_torch.backends.bilinear.backend import Bilinear

_SHRINKAGES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
_TEMPLATE_SHARE = 0.2
_LEAST_DECAY = 0.0007


def cross_fit(model: Bilinear, evidence: Evidence, parts: Tensor, engine: Engine) -> list[Bilinear]:
    """Fits ``model``, and returns for each of the images' ``parts`` one whose projection and network never saw it."""
    if not model.context.cosine:
        model.score_scale.fit(evidence.scores[~evidence.genuine])
        evidence = replace(evidence, scores=model.standardise(evidence.scores))
    given, inside = PairList.of(evidence, evidence.scores[:, 0]), inside_parts(evidence, parts)
    raw, people = PairList.of(inside, inside.scores[:, 0]), len(evidence.people[given.rows[given.genuine]].unique())
    if model.context.cosine:
        model.projection, projections = fit_projections(inside, parts)
        directions, descriptions = project_held_out(projections, evidence, parts)
        held_out = raw._replace(scores=cosines(directions, inside.probes, inside.gallery))
        mean = F.normalize(required(evidence.embeddings)).mean(0)
    else:
        projections = [model.projection] * (int(parts.max()) + 1)
        descriptions, held_out, mean = evidence.features, raw, torch.zeros(1)

    model.assessor.standardiser.fit(descriptions)
    model.assessor.fit_familiarity(descriptions)
    inputs = model.assessor(descriptions)[0]
    model.assessor.fit_quality(inputs, *held_out.pick(held_out.genuine)[:2])

    singles = rows = F.pad(inputs, (0, TEMPLATE_INPUTS))
    lessons, row_parts = [(given, 1.0)], parts
    if model.context.cosine:
        pairs = held_out if evidence.listed else with_more_impostors(held_out, directions, evidence.people, parts)
        pooled, pooled_parts, mates = _templates(model, held_out, directions, inputs, evidence.people, parts)
        lessons = [(pairs, 1.0)]
        if not mates.genuine.all():
            lessons = [(pairs, 1 - _TEMPLATE_SHARE), (mates._replace(rows=mates.rows + len(rows)), _TEMPLATE_SHARE)]
            rows, row_parts = torch.cat([rows, pooled]), torch.cat([parts, pooled_parts])
    table = Table(torch.stack([with_side(rows, side, model.context.sided) for side in SIDES]), row_parts)
    start, decay = line_of(held_out.scores, held_out.genuine), _LEAST_DECAY + model.weight_decay / people
    ensemble = train_ensemble(
        table, lessons, held_out, engine, line=start, fmr=model.fmr, decay=decay, steps=model.steps
    )

    found = table.held_out_ratios(ensemble, held_out)
    line, fallback = line_of(found, held_out.genuine), steady_line(given, people)
    calibrated = raw._replace(scores=raw.scores * fallback[0] + fallback[1])
    model.reliance = torch.tensor(reliance(calibrated, found * line[0] + line[1], evidence.people, model.fmr))
    model.fallback.fit(mean, fallback)

    typical = table.inputs[:, : len(singles)].flatten(0, 1)
    model.network.merge(ensemble, list(range(len(projections))), line, typical)
    copies = [deepcopy(model) for _ in projections]
    for part, copy in enumerate(copies):
        copy.projection = projections[part]
        copy.network.merge(ensemble, [part], line, typical)
    return copies


def inside_parts(evidence: Evidence, parts: Tensor) -> Evidence:
    """The pairs whose two images are in one part."""
    inside = evidence.pick(parts[evidence.probes] == parts[evidence.gallery])
    if inside.genuine.all() or not inside.genuine.any():
        raise InputError("too few pairs are left to hold people out; list more impostor pairs, or add people")
    return inside


def fit_projections(inside: Evidence, parts: Tensor) -> tuple[IdentityProjection, list[IdentityProjection]]:
    """The projection of all the images, and one without each part, at the shrinkage that suits the pairs ``inside``."""
    units, features, people = F.normalize(required(inside.embeddings)), inside.features, inside.people
    masks = [*(parts != part for part in range(int(parts.max()) + 1)), parts >= 0]
    variations = [Variation.of(units[mask], features[mask], people[mask]) for mask in masks]
    shrinkage = _choose_shrinkage(variations[:-1], replace(inside.thinned(12_000), embeddings=units), parts)
    projections = [IdentityProjection() for _ in masks]
    for projection, variation, mask in zip(projections, variations, masks, strict=True):
        directions = projection.fit(variation, shrinkage, units[mask], features[mask])
        projection.fit_gauges(units[mask], directions, people[mask])
    return projections[-1], projections[:-1]


def project_held_out(projections: list[IdentityProjection], evidence: Evidence, parts: Tensor) -> tuple[Tensor, Tensor]:
    """The direction (N, d) and the description (N, I) of each image, by the projection that never saw its part."""
    embeddings, features = required(evidence.embeddings), evidence.features
    rows = [(parts == part).nonzero()[:, 0] for part in range(len(projections))]
    found = [each(F.normalize(embeddings[own]), features[own]) for each, own in zip(projections, rows, strict=True)]
    directions, traits = (torch.cat(pieces)[torch.cat(rows).argsort()] for pieces in zip(*found, strict=True))
    return directions, torch.cat([features, traits], 1)


def _choose_shrinkage(variations: list[Variation], inside: Evidence, parts: Tensor) -> float:
    """Walks from the middle of the choices for as long as the Cllr of the held-out cosines falls."""
    paired = torch.isin(torch.arange(len(parts)), torch.cat([inside.probes, inside.gallery]))
    held = [inside.among(paired & (parts == part)) for part in range(len(variations))]
    residuals = [
        variation.residuals(required(own.embeddings), own.features)
        for variation, own in zip(variations, held, strict=True)
    ]
    genuine = torch.cat([own.genuine for own in held])

    @cache
    def cost_at(choice: int) -> float:
        scores = torch.cat(
            [
                cosines(F.normalize(values @ variation.factor(_SHRINKAGES[choice]).T), own.probes, own.gallery)
                for variation, values, own in zip(variations, residuals, held, strict=True)
            ]
        )
        slope, intercept = line_of(scores, genuine)
        return cllr(scores[genuine] * slope + intercept, scores[~genuine] * slope + intercept)

    choice = len(_SHRINKAGES) // 2
    for step in (1, -1):
        while 0 <= choice + step < len(_SHRINKAGES) and cost_at(choice + step) < cost_at(choice):
            choice += step
    return _SHRINKAGES[choice]


def _templates(
    model: Bilinear, pairs: PairList, directions: Tensor, inputs: Tensor, people: Tensor, parts: Tensor
) -> tuple[Tensor, Tensor, PairList]:
    """Random templates of the people in ``pairs``: their inputs, their parts, and pairs of them."""
    images, templates = random_templates(pairs, people)
    own = inputs[images]
    pooled = pool(directions[images], own, torch.ones(len(own), 1), model.assessor.quality(own), templates)
    firsts = images[torch.searchsorted(templates.index, torch.arange(templates.count))]
    rows = torch.arange(templates.count).view(-1, 2)
    mates = PairList(rows, cosines(pooled.directions, *rows.T), torch.ones(len(rows), dtype=torch.bool))
    return pooled.inputs, parts[firsts], with_more_impostors(mates, pooled.directions, people[firsts], parts[firsts])
