"""The bilinear method's parts against their formulas, and the whole on a world whose truth is known."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from llreval.cllr import cllr as reference_cllr
from sklearn.linear_model import Ridge

from qfr_torch import Comparisons, InputError, Samples, fit, metrics
from qfr_torch.backends.bilinear.caution import Fallback, reliance
from qfr_torch.backends.bilinear.descent import Syllabus
from qfr_torch.backends.bilinear.network import Ensemble, Network
from qfr_torch.backends.bilinear.objective import cost
from qfr_torch.backends.bilinear.pairs import PairList, random_templates, with_more_impostors
from qfr_torch.backends.bilinear.pooling import pool
from qfr_torch.backends.bilinear.projection import IdentityProjection, Variation
from qfr_torch.backends.bilinear.ridge import ridge
from qfr_torch.templates import Templates

SIZE = 24


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def world(people, images=6, seed=0):
    """``blur`` sets an image's noise, ``light`` shifts it along one axis, and ``junk`` does nothing."""
    generator = torch.Generator().manual_seed(seed)
    subjects = torch.arange(people).repeat_interleave(images)
    features = torch.randn(len(subjects), 3, generator=generator)
    noise = torch.randn(len(subjects), SIZE, generator=generator) * (0.6 * features[:, :1]).exp() * 0.7
    embeddings = torch.randn(people, SIZE, generator=generator)[subjects] + noise
    embeddings[:, 0] += 3 * features[:, 1]
    names = [f"{seed}-{row}" for row in range(len(subjects))]
    return Samples(
        F.normalize(embeddings),
        features=features,
        feature_names=["blur", "light", "junk"],
        subjects=subjects,
        names=names,
    )


def by_class(scores, samples):
    same = torch.from_numpy(np.equal.outer(samples.subjects, samples.subjects))
    once = torch.ones_like(same).triu(1)
    return scores[same & once], scores[~same & once]


def cosines(samples):
    units = F.normalize(samples.embeddings.double())
    return units @ units.T


def every_pair(people):
    rows = torch.combinations(torch.arange(len(people)))
    return PairList(rows, torch.zeros(len(rows)), people[rows[:, 0]] == people[rows[:, 1]])


@pytest.fixture(scope="module")
def model():
    return fit(world(150))


@pytest.fixture(scope="module")
def unseen():
    return world(100, seed=1)


@pytest.mark.parametrize("signal", [0.1, 1.0])
def test_ridge_is_the_one_that_cross_validation_picks(signal):
    inputs = torch.randn(60, 20, dtype=torch.float64)
    targets = inputs @ torch.randn(20, 3, dtype=torch.float64) * signal + torch.randn(60, 3)
    penalties = inputs.square().sum().item() / 20 * np.logspace(-3, 3, 25)

    def criterion(penalty):
        hat = inputs @ torch.linalg.solve(inputs.T @ inputs + penalty * torch.eye(20), inputs.T)
        return (targets - hat @ targets).square().sum() / (60 - 1.4 * hat.trace()) ** 2

    expected = Ridge(min(penalties, key=criterion), fit_intercept=False).fit(inputs, targets).coef_
    np.testing.assert_allclose(ridge(inputs, targets, 60).T, expected, atol=1e-6)


def test_the_metric_is_the_cross_term_of_two_joint_gaussians():
    roots = torch.randn(2, 5, 30, dtype=torch.float64)
    within, between = roots @ roots.mT
    factor = Variation(None, None, None, within, between).factor(0.6)
    within, between = (0.4 * each + 0.6 * each.trace() / 5 * torch.eye(5) for each in (within, between))
    joint = torch.cat([torch.cat([within + between, between], 1), torch.cat([between, within + between], 1)])
    cross = -joint.inverse()[:5, 5:].float()
    torch.testing.assert_close(factor.T @ factor, cross * 5 / cross.trace())


def test_the_nuisance_is_what_features_do_within_a_person_and_not_between_people():
    people = torch.arange(200).repeat_interleave(5)
    own, passing = torch.randn(200, 1)[people], torch.randn(1000, 1)
    values = torch.cat([own, passing], 1) + 0.05 * torch.randn(1000, 2)
    left = Variation.of(values, own + passing, people).residuals(values, own + passing)
    assert torch.corrcoef(torch.stack([left[:, 0], own[:, 0]]))[0, 1] > 0.99
    assert left[:, 1].view(200, 5).std(1).mean() < 0.1


def test_the_projection_equals_its_steps_and_knows_each_images_impostor_variance(unseen):
    units, features, people = unseen.embeddings, unseen.features, torch.arange(100).repeat_interleave(6)
    units = F.normalize(units * torch.linspace(4, 1, SIZE) ** 2)
    variation, projection = Variation.of(units, features, people), IdentityProjection()
    projection.fit_gauges(units, projection.fit(variation, 0.9, units, features), people)
    directions, traits = projection(units, features)
    literal = F.normalize(variation.residuals(units, features) @ variation.factor(0.9).T)
    torch.testing.assert_close(directions @ directions.T, literal @ literal.T)
    variances = (literal @ literal.T).square().mean(1).log()
    assert (traits[:, 1] - variances).square().mean().sqrt() < 0.2 * variances.std()


def test_a_merged_network_averages_its_members_and_centres_u():
    ensemble, inputs, network = Ensemble(3, 5, (4.0, -2.0)).requires_grad_(False), torch.randn(40, 5), Network()
    for parameter in ensemble.parameters():
        parameter.normal_(0, 0.3)
    network.merge(ensemble, [0, 2], (0.8, 0.5), inputs)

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
    pairs = pairs._replace(scores=torch.randn(len(pairs.rows)))
    drawn, weights = Syllabus(torch.zeros(180, 1), people % 3, False, [(pairs, 1.0)]).draw(200, (3.0, -4.0), 1e-3)
    assert ((people % 3)[drawn.rows].view(3, -1) != torch.arange(3)[:, None]).all()
    hard = (drawn.scores > 2)[~drawn.genuine].float()
    assert hard.mean() > 0.2
    share = (pairs.scores > 2)[~pairs.genuine].float().mean().item()
    assert (hard * weights[~drawn.genuine]).mean().item() == pytest.approx(share, rel=0.1)


def test_drawn_impostors_and_templates_keep_to_their_part_their_side_and_their_person():
    people, directions = torch.arange(30).repeat_interleave(12), torch.randn(360, 4)
    pairs = every_pair(people)
    pairs = pairs.pick((pairs.rows % 12 < torch.tensor([5, 12])).all(1) & (pairs.rows[:, 1] % 12 >= 5))
    more = with_more_impostors(pairs, directions, people, people % 3)
    first, second = more.pick(~more.genuine).rows.T
    assert ((people[first] != people[second]) & (people[first] % 3 == people[second] % 3)).all()
    assert ((first % 12 < 5) & (second % 12 >= 5)).all()
    torch.testing.assert_close(more.scores[~more.genuine], (directions[first] * directions[second]).sum(1))
    images, templates = random_templates(pairs, people)
    assert ((images % 12 >= 5) == (templates.index % 2 == 1)).all()
    images, templates = random_templates(every_pair(people), people)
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


def test_reliance_needs_a_gain_that_holds_across_enough_people():
    def earned(count, helped):
        people = torch.arange(count).repeat_interleave(6)
        raw = every_pair(people)
        gains = torch.where(raw.genuine, 3.0, -3.0) * (people[raw.rows] < helped).all(1)
        return reliance(raw, raw._replace(scores=gains), people, 1e-3)

    assert earned(40, helped=40) == 1
    assert 0 < earned(10, helped=10) < 0.5
    assert earned(40, helped=2) == earned(3, helped=3) == 0


def test_it_beats_the_cosine_with_calibrated_ratios(model, unseen):
    found = by_class(model.score(unseen, unseen), unseen)
    assert metrics.eer(*found) < 0.6 * metrics.eer(*by_class(cosines(unseen), unseen))
    assert metrics.cllr(*found) < metrics.min_cllr(*found) + 0.02
    assert 0.005 < (found[1] >= model.threshold(0.01)).float().mean() < 0.02


def test_a_large_common_mean_costs_neither_accuracy_nor_calibration(unseen):
    training, unseen = (each.replace(embeddings=each.embeddings + 5) for each in (world(60), unseen))
    model = fit(training)
    model.backend.reliance = torch.tensor(0.5)
    found = by_class(model.score(unseen, unseen), unseen)
    assert metrics.eer(*found) < metrics.eer(*by_class(cosines(unseen), unseen))
    assert metrics.cllr(*found) < metrics.min_cllr(*found) + 0.05


def test_quality_falls_with_the_feature_that_causes_errors(model, unseen):
    assert np.corrcoef(model.quality(unseen), unseen.features[:, 0])[0, 1] < -0.8
    effects = model.quality_effects(unseen)
    assert effects["blur"][unseen.features[:, 0] > 1].mean() < -5 * effects["junk"].abs().mean()


def test_a_strange_image_is_not_trusted_and_gets_the_calibrated_cosine(model, unseen):
    assert 0.95 < (model.trust(unseen) == 1).float().mean() < 1
    strange = unseen.replace(features=unseen.features + 100)
    assert model.trust(strange).max() < 0.05
    assert np.corrcoef(model.score(strange, strange).flatten(), cosines(strange).flatten())[0, 1] > 0.999


def test_where_there_is_nothing_to_learn_it_is_the_calibrated_cosine():
    subjects = torch.arange(12).repeat_interleave(3)
    embeddings = torch.randn(12, 64)[subjects] + 1.5 * torch.randn(36, 64)
    samples = Samples(embeddings, features=torch.randn(36, 20), subjects=subjects)
    assert np.corrcoef(fit(samples).score(samples, samples).flatten(), cosines(samples).flatten())[0, 1] > 1 - 1e-6


def test_templates_beat_the_mean_embedding_and_are_calibrated(model):
    images = world(200, seed=2).replace(templates=np.arange(1200) // 3)
    means = Samples(images.embeddings.view(-1, 3, SIZE).mean(1), subjects=images.subjects[::3])
    found = by_class(model.score(images, images), means)
    assert metrics.eer(*found) < 0.5 * metrics.eer(*by_class(cosines(means), means))
    assert metrics.cllr(*found) < metrics.min_cllr(*found) + 0.03


def test_a_template_of_one_image_scores_as_the_image(model, unseen):
    alone = unseen[:20].replace(templates=np.arange(20))
    torch.testing.assert_close(model.score(alone, unseen), model.score(unseen[:20], unseen), atol=1e-3, rtol=0)


def test_with_roles_the_side_is_an_input(unseen):
    model = fit(world(60).replace(roles=["enrol", "probe", "probe"] * 120))
    scores = model.score(unseen, unseen)
    assert (scores - scores.T).abs().max() > 0.1


def test_a_black_box_gains_from_features_whatever_its_units(unseen):
    def scores(samples):
        named = Samples(names=samples.names)
        return Comparisons(1e6 + cosines(samples), named, named, matchers=("box",))

    model = fit(world(100).replace(embeddings=None), scores=scores(world(100)))
    found = by_class(model.rescore(scores(unseen), unseen.replace(embeddings=None)).scores[0], unseen)
    assert metrics.eer(*found) < 0.7 * metrics.eer(*by_class(cosines(unseen), unseen))
    assert metrics.cllr(*found) < metrics.min_cllr(*found) + 0.03


def test_the_seed_alone_sets_the_model_and_the_callers_generator_is_left_alone():
    samples, state = world(30), torch.get_rng_state()
    first, again, other = (fit(samples, seed=seed, steps=20).identity for seed in (1, 1, 2))
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state())


def test_the_model_holds_nothing_that_grows_with_the_people(model):
    few = fit(world(20), steps=1)
    assert [each.shape for each in few.backend.buffers()] == [each.shape for each in model.backend.buffers()]


@pytest.mark.parametrize(
    "samples",
    [
        world(4, 2),
        world(20).replace(features=None, feature_names=None),
        world(20).replace(features=torch.tensor([1.0, torch.nan, 0.0]).expand(120, 3)),
        world(20).replace(embeddings=F.pad(world(20).embeddings, (0, 100))),
        world(20)[[0, 1, 6, 7, *range(12, 120, 6)]],
    ],
    ids=["four people", "no features", "constant and missing features", "dead dimensions", "two genuine pairs"],
)
def test_meagre_data_gives_finite_scores(samples):
    model = fit(samples, steps=20)
    assert model.score(samples, samples).isfinite().all()
    assert model.quality(samples).isfinite().all()


@pytest.mark.parametrize("option", [{"fmr": 0}, {"fmr": 5}, {"weight_decay": -1}, {"steps": 0}, {"steps": 1.5}])
def test_a_senseless_option_is_refused(option):
    with pytest.raises(InputError, match=next(iter(option))):
        fit(world(8), **option)
