"""Cross-fitting: every stage learns from what the stage before it makes of people whom that has not seen."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from qfr_torch.backends.base import Context, required
from qfr_torch.backends.bilinear.descent import PairSampler, train_ensemble
from qfr_torch.backends.bilinear.encoder import BilinearEncoder
from qfr_torch.backends.bilinear.fallback import calibration_of, choose_learnt_weight, regularised_calibration
from qfr_torch.backends.bilinear.held_out import fit_projections, project_held_out
from qfr_torch.backends.bilinear.pooling import as_templates, pool
from qfr_torch.backends.bilinear.sampling import cosines, random_templates, with_more_impostors
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.base.errors import InputError
from qfr_torch.data.pairs import PairList

_TEMPLATE_SHARE = 0.2
"""Of each batch."""
_LEAST_DECAY = 0.0007
"""The weight decay that remains however many people there are."""


def cross_fit(
    context: Context, data: TrainingData, parts: Tensor, engine: Engine, fmr: float, weight_decay: float, steps: int
) -> tuple[BilinearEncoder, list[BilinearEncoder]]:
    """The encoder of all the data, and for each of ``parts`` (N,) one whose projection and network never saw it."""
    encoder, generator = BilinearEncoder(context), Generator().manual_seed(engine.seed)
    given, members = data.pairs.scored(data.pairs.scores[:, 0]), list(range(int(parts.max()) + 1))
    if not context.cosine:
        encoder.score_scale.fit(data.pairs.scores[~given.genuine])
        given = given.scored(encoder.standardise(given.scores))
    raw = given[parts[given.probes] == parts[given.gallery]]
    if raw.genuine.all() or not raw.genuine.any():
        raise InputError("too few pairs are left once people are held out; list more impostor pairs, or add people")

    if context.cosine:
        encoder.projection, projections = fit_projections(data.with_pairs(raw), parts)
        directions, descriptions = project_held_out(projections, required(data.embeddings), data.features, parts)
        held_out = raw.scored(cosines(directions, raw.probes, raw.gallery))
        inputs = encoder.assessor.fit(descriptions, held_out[held_out.genuine])
        sampler = _images_and_templates(encoder, inputs, directions, data.with_pairs(held_out), parts, generator)
        mean = F.normalize(required(data.embeddings)).mean(0)
    else:
        projections, held_out, mean = [encoder.projection] * len(members), raw, given.scores.new_zeros(1)
        inputs = encoder.assessor.fit(data.features, given[given.genuine])
        sampler = PairSampler(as_templates(inputs), parts, context.sided, [(given, 1.0)])

    people = len(data.people[given.rows[given.genuine]].unique())
    decay = _LEAST_DECAY + weight_decay / people
    ensemble = train_ensemble(sampler, held_out, engine, generator, fmr=fmr, decay=decay, steps=steps)
    learnt = held_out.scored(sampler.held_out_ratios(ensemble, held_out))
    calibration, fallback = calibration_of(learnt), regularised_calibration(given, people)
    weight = choose_learnt_weight(raw.scored(fallback(raw.scores)), calibration(learnt.scores), data.people, fmr)
    encoder.learnt_weight = mean.new_tensor(weight)
    encoder.fallback.fit(mean, fallback)

    typical = sampler.sides[:, : len(inputs)].flatten(0, 1)
    encoder.network.merge(ensemble, members, calibration, typical)
    copies = [deepcopy(encoder) for _ in members]
    for member, copy, projection in zip(members, copies, projections, strict=True):
        copy.projection = projection
        copy.network.merge(ensemble, [member], calibration, typical)
    return encoder, copies


def _images_and_templates(
    encoder: BilinearEncoder,
    inputs: Tensor,
    directions: Tensor,
    data: TrainingData,
    parts: Tensor,
    generator: Generator,
) -> PairSampler:
    """A sampler of pairs of single images, and of pairs of random templates of the same people."""
    people, sided = data.people, encoder.context.sided
    singles = data.pairs if data.listed else with_more_impostors(data.pairs, directions, people, parts, generator)
    images, templates = random_templates(data.pairs, people, generator)
    trust, quality = inputs.new_ones(len(images), 1), encoder.assessor.quality(inputs[images])
    pooled = pool(directions[images], inputs[images], trust, quality, templates)
    firsts = images[torch.searchsorted(templates.index, torch.arange(templates.count))]
    probes, gallery = torch.arange(templates.count).view(-1, 2).T
    mates = PairList(probes, gallery, torch.ones_like(probes).bool(), cosines(pooled.directions, probes, gallery))
    pairs = with_more_impostors(mates, pooled.directions, people[firsts], parts[firsts], generator)
    if pairs.genuine.all():
        return PairSampler(as_templates(inputs), parts, sided, [(singles, 1.0)])
    lists = [(singles, 1 - _TEMPLATE_SHARE), (pairs.shifted(len(inputs)), _TEMPLATE_SHARE)]
    return PairSampler(
        torch.cat([as_templates(inputs), pooled.inputs]), torch.cat([parts, parts[firsts]]), sided, lists
    )
