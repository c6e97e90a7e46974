"""The bilinear method's parts against their formulas, and the whole on a world whose truth is known."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from qfr_torch import Comparisons, InputError, Samples, Verifier, fit, metrics
from qfr_torch.backends.bilinear.projection import IdentityProjection
from qfr_torch.backends.bilinear.variation import learn_variations
from qfr_torch.backends.training_data import Images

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


@pytest.fixture(scope="module")
def model():
    return fit(world(150))


@pytest.fixture(scope="module")
def unseen():
    return world(100, seed=1)


def test_the_projection_equals_its_steps_and_knows_each_images_impostor_variance(unseen):
    units, features, people = unseen.embeddings, unseen.features, torch.arange(100).repeat_interleave(6)
    units = F.normalize(units * torch.linspace(4, 1, SIZE) ** 2)
    variation, projection = learn_variations(Images(units, features, people), [people >= 0])[0], IdentityProjection()
    projection.fit_trait_axes(units, projection.fit(variation, 0.9, units, features), people)
    directions, traits = projection(units, features)
    literal = F.normalize(variation.residuals(units, features) @ variation.factor(0.9).T)
    torch.testing.assert_close(directions @ directions.T, literal @ literal.T)
    variances = (literal @ literal.T).square().mean(1).log()
    assert (traits[:, 1] - variances).square().mean().sqrt() < 0.2 * variances.std()


def test_it_beats_the_cosine_with_calibrated_ratios(model, unseen):
    found = by_class(model.score(unseen, unseen), unseen)
    assert metrics.eer(*found) < 0.6 * metrics.eer(*by_class(cosines(unseen), unseen))
    assert metrics.cllr(*found) < metrics.min_cllr(*found) + 0.02
    assert 0.005 < (found[1] >= model.threshold(0.01)).float().mean() < 0.02


def test_a_large_common_mean_costs_neither_accuracy_nor_calibration(unseen):
    training, unseen = (each.replace(embeddings=each.embeddings + 5) for each in (world(60), unseen))
    model = fit(training)
    model.backend.encoder.learnt_weight = torch.tensor(0.5)
    found = by_class(model.score(unseen, unseen), unseen)
    assert metrics.eer(*found) < metrics.eer(*by_class(cosines(unseen), unseen))
    assert metrics.cllr(*found) < metrics.min_cllr(*found) + 0.05


def test_quality_falls_with_the_feature_that_causes_errors(model, unseen):
    assert np.corrcoef(model.quality(unseen), unseen.features[:, 0])[0, 1] < -0.8
    effects = model.quality_effects(unseen)
    assert effects["blur"][unseen.features[:, 0] > 1].mean() < -5 * effects["junk"].abs().mean()


def test_strange_features_are_not_read(model, unseen):
    assert 0.95 < (model.trust(unseen) == 1).float().mean() < 1
    strange, stranger = (unseen.replace(features=unseen.features + shift) for shift in (10, -20))
    assert model.trust(strange).max() < 0.05
    torch.testing.assert_close(model.score(strange, strange), model.score(stranger, stranger))
    assert metrics.eer(*by_class(model.score(strange, strange), unseen)) < metrics.eer(
        *by_class(cosines(unseen), unseen)
    )


def test_a_strange_embedding_gets_the_calibrated_cosine(model, unseen):
    strange = unseen.replace(embeddings=F.normalize(unseen.embeddings + 3 * torch.eye(SIZE)[0]))
    strange = strange[model.trust(strange) < 1e-3]
    assert len(strange) > 50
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


@pytest.mark.parametrize("method", ["bilinear", "plda"])
def test_very_wide_embeddings_fit_as_well_as_the_narrow_ones_that_they_hold(method, unseen, tmp_path):
    axes = torch.linalg.qr(torch.randn(3000, SIZE)).Q
    training, wide = (each.replace(embeddings=each.embeddings @ axes.T) for each in (world(100), unseen))
    fit(training, method).save(tmp_path / "model.pt")
    found = by_class(Verifier.load(tmp_path / "model.pt").score(wide, wide), wide)
    assert metrics.eer(*found) < 1.15 * metrics.eer(*by_class(fit(world(100), method).score(unseen, unseen), unseen))
