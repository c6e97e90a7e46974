import math

import pytest
import torch
import torch.nn.functional as F
from llreval.cllr import cllr as reference_cllr

from qfr_torch import Samples
from qfr_torch.backends.bilinear.descent import PairSampler
from qfr_torch.backends.bilinear.fallback import Fallback, choose_learnt_weight
from qfr_torch.backends.bilinear.pooling import pool
from qfr_torch.backends.bilinear.sampling import random_templates, with_more_impostors
from qfr_torch.backends.bilinear.terms import Ensemble, TermNetwork, cost
from qfr_torch.backends.bilinear.variation import Variation, learn_variations
from qfr_torch.backends.training_data import Images
from qfr_torch.data.pairs import PairList
from qfr_torch.data.templates import Templates
from qfr_torch.metrics.calibration import AffineMap
from qfr_torch.numerics.subspace import Subspace


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def every_pair(people):
    rows = torch.combinations(torch.arange(len(people)))
    return PairList(*rows.T, people[rows[:, 0]] == people[rows[:, 1]], torch.zeros(len(rows)))


def test_the_metric_is_the_cross_term_of_two_joint_gaussians():
    roots = torch.randn(2, 5, 30, dtype=torch.float64)
    within, between = roots @ roots.mT
    factor = Variation(Subspace(), None, None, None, within, between).factor(0.6)
    within, between = (0.4 * each + 0.6 * each.trace() / 5 * torch.eye(5) for each in (within, between))
    joint = torch.cat([torch.cat([within + between, between], 1), torch.cat([between, within + between], 1)])
    cross = -joint.inverse()[:5, 5:].float()
    torch.testing.assert_close(factor.T @ factor, cross * 5 / cross.trace())


def test_the_nuisance_is_half_of_what_features_do_within_a_person_and_not_between_people():
    people = torch.arange(200).repeat_interleave(5)
    own, passing = torch.randn(200, 1)[people], torch.randn(1000, 1)
    values = F.pad(torch.cat([own, passing], 1) + 0.05 * torch.randn(1000, 2), (0, 1), value=100)
    (variation,) = learn_variations(Images(values, own + passing, people), [people >= 0])
    left = 100 * variation.residuals(F.normalize(values), own + passing)
    assert torch.corrcoef(torch.stack([left[:, 0], own[:, 0]]))[0, 1] > 0.99
    assert left[:, 1].view(200, 5).var(1).mean() == pytest.approx(0.25, abs=0.04)


def test_a_merged_network_averages_its_members_and_centres_u():
    ensemble, inputs, network = (
        Ensemble(3, 5, AffineMap(4.0, -2.0), torch.default_generator).requires_grad_(False),
        torch.randn(40, 5),
        TermNetwork(),
    )
    for parameter in ensemble.parameters():
        parameter.normal_(0, 0.3)
    network.merge(ensemble, [0, 2], AffineMap(0.8, 0.5), inputs)

    def ratios(terms, signs):
        slopes, biases, u = terms[..., 0].mean(0).exp(), terms[..., 1].mean(0), terms[..., 2:]
        return 0.3 * slopes.outer(slopes) + biases[:, None] + biases + (u * signs @ u.mT).mean(0)

    expected = 0.8 * ratios(ensemble(inputs.expand(3, -1, -1))[[0, 2]], ensemble.signs) + 0.5
    torch.testing.assert_close(ratios(network(inputs)[None], network.signs), expected, atol=1e-4, rtol=1e-4)
    assert network(inputs)[:, 2:].mean(0).abs().max() < 1e-5


def test_the_cost_is_cllr_at_even_odds_and_is_least_for_true_ratios():
    genuine = torch.arange(400_000) % 2 == 0
    ratios = 2 * torch.randn(400_000) + torch.where(genuine, 2.0, -2.0)
    expected = reference_cllr(ratios[genuine].numpy(), ratios[~genuine].numpy())
    assert 2 * cost(ratios, genuine, 1 - 1e-9).mean() == pytest.approx(expected, rel=1e-4)
    distorted = [ratios + 0.3, ratios - 0.3, ratios * 1.2, ratios * 0.8]
    assert all(cost(ratios, genuine, 1e-2).mean() < cost(each, genuine, 1e-2).mean() for each in distorted)


def test_batches_favour_hard_impostors_without_bias_and_keep_each_member_from_its_part():
    people = torch.arange(60).repeat_interleave(3)
    pairs = every_pair(people)
    pairs = pairs.scored(torch.randn(len(pairs)))
    drawn, weights = PairSampler(torch.zeros(180, 1), people % 3, False, [(pairs, 1.0)]).draw(
        200, AffineMap(3.0, -4.0), 1e-3, torch.default_generator
    )
    assert ((people % 3)[drawn.rows].view(3, -1) != torch.arange(3)[:, None]).all()
    hard = (drawn.scores > 2)[~drawn.genuine].float()
    assert hard.mean() > 0.2
    share = (pairs.scores > 2)[~pairs.genuine].float().mean().item()
    assert (hard * weights[~drawn.genuine]).mean().item() == pytest.approx(share, rel=0.1)


def test_drawn_impostors_and_templates_keep_to_their_part_their_side_and_their_person():
    people, directions = torch.arange(30).repeat_interleave(12), torch.randn(360, 4)
    pairs = every_pair(people)
    pairs = pairs[(pairs.probes % 12 < 5) & (pairs.gallery % 12 >= 5)]
    more = with_more_impostors(pairs, directions, people, people % 3, torch.default_generator)
    first, second = more[~more.genuine].rows.T
    assert ((people[first] != people[second]) & (people[first] % 3 == people[second] % 3)).all()
    assert ((first % 12 < 5) & (second % 12 >= 5)).all()
    torch.testing.assert_close(more.scores[~more.genuine], (directions[first] * directions[second]).sum(1))
    images, templates = random_templates(pairs, people, torch.default_generator)
    assert ((images % 12 >= 5) == (templates.index % 2 == 1)).all()
    images, templates = random_templates(every_pair(people), people, torch.default_generator)
    assert len((templates.index // 2 * 360 + images).unique()) == len(images)
    assert len((templates.index // 2 * 30 + people[images]).unique()) == templates.count // 2
    assert set(templates.sizes.tolist()) == set(range(1, 9))


def test_pooling_weighs_by_the_odds_of_quality_as_far_as_images_are_trusted():
    directions, quality = torch.eye(2), torch.tensor([0.5, 0.2])
    templates = Templates.of(Samples(templates=["a", "a"]), torch.zeros(2, dtype=torch.bool))
    trusted, doubted = (pool(directions, torch.eye(2), torch.full((2, 1), t), quality, templates) for t in (1.0, 0.0))
    torch.testing.assert_close(trusted.directions, F.normalize(torch.tensor([[4.0, 1.0]])))
    torch.testing.assert_close(trusted.inputs, torch.tensor([[0.8, 0.2, 2 * 0.32, 4 * (1 - math.hypot(0.8, 0.2))]]))
    torch.testing.assert_close(doubted.directions, F.normalize(torch.ones(1, 2)))


def test_the_fallback_is_the_calibrated_cosine():
    units, fallback = F.normalize(torch.randn(9, 6) + 2), Fallback()
    fallback.fit(units.mean(0), (30.0, -25.0))
    vectors, biases = fallback(units)
    torch.testing.assert_close(vectors @ vectors.T + biases + biases.T, 30 * units @ units.T - 25, atol=1e-4, rtol=0)


def test_what_was_learnt_needs_a_gain_that_holds_across_enough_people():
    def earned(count, helped):
        people = torch.arange(count).repeat_interleave(6)
        raw = every_pair(people)
        gains = torch.where(raw.genuine, 3.0, -3.0) * (people[raw.rows] < helped).all(1)
        return choose_learnt_weight(raw, gains, people, 1e-3)

    assert earned(40, helped=40) == 1
    assert 0 < earned(10, helped=10) < 0.5
    assert earned(40, helped=2) == earned(3, helped=3) == 0


@pytest.mark.parametrize("size", [20, 1100])
def test_streamed_people_count_as_if_they_were_held(size):
    people = torch.arange(90).repeat_interleave(4)
    images = Images(torch.randn(90, size)[people] + torch.randn(360, size), torch.randn(360, 2), people)
    held, others = (
        people < 40,
        [Images(*(each[rows] for each in images)) for rows in (slice(160, 280), slice(280, None))],
    )
    (streamed,) = learn_variations(images, [held], others)
    units = F.normalize(images.embeddings)
    coordinates = streamed.subspace(units)[:, : min(size, 160)].double()
    expected = (
        (coordinates.view(90, 4, -1) - coordinates.view(90, 4, -1).mean(1, keepdim=True))
        .flatten(0, 1)
        .T.cov(correction=90)
    )
    torch.testing.assert_close(
        streamed.within[: len(expected), : len(expected)], expected, atol=0.02 * float(expected.max()), rtol=0
    )
    torch.testing.assert_close(streamed.subspace.lift(*[streamed.subspace(units)] * 2, units), units)
