"""Cross-fitting: every stage learns from what the stage before it makes of people whom that has not seen."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from qfr_torch.backends.base import Context, required
from qfr_torch.backends.bilinear.descent import PairSampler, train_ensemble
from qfr_torch.backends.bilinear.encoder import BilinearEncoder
from qfr_torch.backends.bilinear.fallback import (
    ENOUGH_PEOPLE,
    calibration_of,
    choose_learnt_weight,
    regularised_calibration,
)
from qfr_torch.backends.bilinear.held_out import fit_projections, project_held_out, with_own
from qfr_torch.backends.bilinear.pooling import as_templates, pool
from qfr_torch.backends.bilinear.sampling import cosines, random_templates, with_more_impostors
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.base.errors import InputError
from qfr_torch.data.pairs import PairList

_TEMPLATE_SHARE, _BARE_SHARE, _MIXED_SHARE = 0.16, 0.15, 0.05
"""Of each batch: pairs of templates, pairs whose features are not read, and pairs with one such side."""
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
        encoder.projection, projections = fit_projections(data.with_pairs(raw), parts, engine.device)
        directions, descriptions = project_held_out(projections, required(data.embeddings), data.features, parts)
        held_out = raw.scored(cosines(directions, raw.probes, raw.gallery))
        inputs = encoder.assessor.fit(
            descriptions, held_out[held_out.genuine], descriptions.shape[1] - data.features.shape[1]
        )
        encoder.assessor.fit_familiarity(
            with_own(descriptions, encoder.projection, required(data.embeddings), data.features)
        )
        bare = None
        if data.camera_specific:
            features = data.features.index_fill(1, torch.tensor(data.camera_specific), 0)
            bare_directions, descriptions = project_held_out(projections, required(data.embeddings), features, parts)
            bare = bare_directions, encoder.assessor(descriptions)[0]
        sampler = _sampler(encoder, (directions, inputs), bare, data.with_pairs(held_out), parts, generator)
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
    if context.labelled:
        weight = choose_learnt_weight(raw.scored(fallback(raw.scores)), calibration(learnt.scores), data.people, fmr)
    else:
        # People guessed from nearly raw scores would always vouch for those. What is learnt holds for such images as
        # have found a mate, so their share is its weight.
        weight = float((data.people.bincount()[data.people] > 1).float().mean()) * min(1, people / ENOUGH_PEOPLE)
    encoder.learnt_weight = mean.new_tensor(weight)
    encoder.fallback.fit(mean, fallback)

    typical = sampler.sides[:, : len(inputs)].flatten(0, 1)
    encoder.network.merge(ensemble, members, calibration, typical)
    copies = [deepcopy(encoder) for _ in members]
    for member, copy, projection in zip(members, copies, projections, strict=True):
        copy.projection = projection
        copy.network.merge(ensemble, [member], calibration, typical)
    return encoder, copies


def _sampler(
    encoder: BilinearEncoder,
    described: tuple[Tensor, Tensor],
    bare: tuple[Tensor, Tensor] | None,
    data: TrainingData,
    parts: Tensor,
    generator: Generator,
) -> PairSampler:
    """A sampler of pairs of single images, of random templates of them, and of images whose features are not read.

    Args:
        described, bare: The directions (N, d) and the networks' inputs (N, I) of the images: as they are, and as the
            front end would give them from an unfamiliar camera, if they have any features that it would then drop.
    """

    def singles(directions: Tensor) -> PairList:
        pairs = data.pairs.scored(cosines(directions, data.pairs.probes, data.pairs.gallery))
        return pairs if data.listed else with_more_impostors(pairs, directions, data.people, parts, generator)

    (directions, inputs), people, count = described, data.people, len(parts)
    rows, lists = [(as_templates(inputs), parts)], []
    if bare is not None:
        rows.append((as_templates(bare[1]), parts))
        # In a mixed pair, one side or the other is bare.
        first = torch.rand(len(data.pairs), generator=generator, dtype=torch.float32) < 0.5
        probes, gallery = data.pairs.probes + count * first, data.pairs.gallery + count * ~first
        scores = cosines(torch.cat([directions, bare[0]]), probes, gallery)
        lists += [
            (singles(bare[0]).shifted(count), _BARE_SHARE),
            (PairList(probes, gallery, data.pairs.genuine, scores), _MIXED_SHARE),
        ]

    images, templates = random_templates(data.pairs, people, generator)
    trust, quality = inputs.new_ones(len(images), 1), encoder.assessor.quality(inputs[images])
    pooled = pool(directions[images], inputs[images], trust, quality, templates)
    firsts = images[torch.searchsorted(templates.index, torch.arange(templates.count))]
    probes, gallery = torch.arange(templates.count).view(-1, 2).T
    mates = PairList(probes, gallery, torch.ones_like(probes).bool(), cosines(pooled.directions, probes, gallery))
    pairs = with_more_impostors(mates, pooled.directions, people[firsts], parts[firsts], generator)
    if not pairs.genuine.all():
        lists.append((pairs.shifted(count * len(rows)), _TEMPLATE_SHARE))
        rows.append((pooled.inputs, parts[firsts]))

    lists.append((singles(directions), 1 - sum(share for _, share in lists)))
    all_inputs, all_parts = map(torch.cat, zip(*rows, strict=True))
    return PairSampler(all_inputs, all_parts, encoder.context.sided, lists)
