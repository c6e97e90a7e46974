"""Cross-fitting: every stage learns from what the stage before it makes of people whom that has not seen."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import required
from qfr_torch.backends.bilinear.caution import line_of, reliance, steady_line
from qfr_torch.backends.bilinear.descent import Syllabus, train_ensemble
from qfr_torch.backends.bilinear.held_out import fit_projections, project_held_out
from qfr_torch.backends.bilinear.pairs import PairList, cosines, random_templates, with_more_impostors
from qfr_torch.backends.bilinear.pooling import as_templates, pool
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.evidence import Evidence
from qfr_torch.errors import InputError

if TYPE_CHECKING:
    from qfr_torch.backends.bilinear.backend import Bilinear

_TEMPLATE_SHARE = 0.2
_LEAST_DECAY = 0.0007


def cross_fit(model: Bilinear, evidence: Evidence, parts: Tensor, engine: Engine) -> list[Bilinear]:
    """Fits ``model``, and returns for each of the images' ``parts`` one whose projection and network never saw it."""
    if not model.context.cosine:
        model.score_scale.fit(evidence.scores[~evidence.genuine])
        evidence = replace(evidence, scores=model.standardise(evidence.scores))
    inside = evidence.pick(parts[evidence.probes] == parts[evidence.gallery])
    if inside.genuine.all() or not inside.genuine.any():
        raise InputError("too few pairs are left once people are held out; list more impostor pairs, or add people")
    given, raw, members = PairList.of(evidence), PairList.of(inside), list(range(int(parts.max()) + 1))

    if model.context.cosine:
        model.projection, projections = fit_projections(inside, parts)
        directions, descriptions = project_held_out(
            projections, required(evidence.embeddings), evidence.features, parts
        )
        held_out = raw._replace(scores=cosines(directions, inside.probes, inside.gallery))
        inputs = model.assessor.fit(descriptions, held_out.pick(held_out.genuine))
        syllabus = _syllabus(model, inputs, directions, held_out, evidence, parts)
        mean = F.normalize(required(evidence.embeddings)).mean(0)
    else:
        projections, held_out, mean = [model.projection] * len(members), raw, torch.zeros(1)
        inputs = model.assessor.fit(evidence.features, given.pick(given.genuine))
        syllabus = Syllabus(as_templates(inputs), parts, model.context.sided, [(given, 1.0)])

    people = len(evidence.people[given.rows[given.genuine]].unique())
    decay = _LEAST_DECAY + model.weight_decay / people
    ensemble = train_ensemble(syllabus, held_out, engine, fmr=model.fmr, decay=decay, steps=model.steps)
    learnt = held_out._replace(scores=syllabus.held_out_ratios(ensemble, held_out))
    line, fallback = line_of(learnt), steady_line(given, people)
    model.reliance = torch.tensor(reliance(raw.mapped(fallback), learnt.mapped(line), evidence.people, model.fmr))
    model.fallback.fit(mean, fallback)

    typical = syllabus.sides[:, : len(inputs)].flatten(0, 1)
    model.network.merge(ensemble, members, line, typical)
    copies = [deepcopy(model) for _ in members]
    for member, copy, projection in zip(members, copies, projections, strict=True):
        copy.projection = projection
        copy.network.merge(ensemble, [member], line, typical)
    return copies


def _syllabus(
    model: Bilinear, inputs: Tensor, directions: Tensor, held_out: PairList, evidence: Evidence, parts: Tensor
) -> Syllabus:
    """Pairs of single images, and pairs of random templates of the same people."""
    people, sided = evidence.people, model.context.sided
    singles = held_out if evidence.listed else with_more_impostors(held_out, directions, people, parts)
    images, templates = random_templates(held_out, people)
    trust, quality = torch.ones(len(images), 1), model.assessor.quality(inputs[images])
    pooled = pool(directions[images], inputs[images], trust, quality, templates)
    firsts = images[torch.searchsorted(templates.index, torch.arange(templates.count))]
    rows = torch.arange(templates.count).view(-1, 2)
    mates = PairList(rows, cosines(pooled.directions, *rows.T), torch.ones(len(rows), dtype=torch.bool))
    pairs = with_more_impostors(mates, pooled.directions, people[firsts], parts[firsts])
    if pairs.genuine.all():
        return Syllabus(as_templates(inputs), parts, sided, [(singles, 1.0)])
    lessons = [(singles, 1 - _TEMPLATE_SHARE), (pairs._replace(rows=pairs.rows + len(inputs)), _TEMPLATE_SHARE)]
    return Syllabus(torch.cat([as_templates(inputs), pooled.inputs]), torch.cat([parts, parts[firsts]]), sided, lessons)
