"""Adapting a model to a camera that adds a stain of its own to every embedding."""

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, InputError, Samples, Verifier, fit, metrics
from qfr_torch.training.adaptation import adapt

SIZE = 48


def camera(people, images, seed, stain=0.0):
    generator = torch.Generator().manual_seed(seed)
    subjects = torch.arange(people).repeat_interleave(images)
    features = torch.randn(len(subjects), 2, generator=generator)
    noise = torch.randn(len(subjects), SIZE, generator=generator) * (0.3 * features[:, :1]).exp()
    embeddings = torch.randn(people, SIZE, generator=generator)[subjects] + noise
    embeddings[:, 0] += stain * (1 + 0.6 * features[:, 1])
    return Samples(embeddings, features=features + torch.tensor([0, stain]), subjects=subjects)


def judge(model, samples):
    """The EER, and the FMR at the threshold for 1%."""
    scores, same = model.score(samples, samples).numpy(), np.equal.outer(samples.subjects, samples.subjects)
    genuine, impostor = scores[np.triu(same, 1)], scores[np.triu(~same, 1)]
    return metrics.eer(genuine, impostor), (impostor >= model.threshold(0.01)).mean()


@pytest.fixture(scope="module")
def source():
    return fit(camera(150, 6, seed=0))


@pytest.fixture(scope="module")
def unseen():
    return camera(150, 4, seed=1, stain=6)


@pytest.mark.parametrize(("people", "images"), [(600, 1), (60, 10)])
def test_without_labels_errors_fall_and_the_threshold_holds(source, unseen, people, images):
    before = judge(source, unseen)
    adapted = adapt(source, camera(people, images, seed=2, stain=6).replace(subjects=None))
    eer, fmr = judge(adapted, unseen)
    assert eer < 0.7 * before[0]
    assert 0.005 < fmr < 0.02 < before[1]
    assert (adapted.trust(unseen) == 1).float().mean() > 0.9 > 0.2 > (source.trust(unseen) == 1).float().mean()
    assert judge(source, unseen) == before
    assert adapted.identity != source.identity


@pytest.mark.parametrize("people", [12, 100])
def test_with_labels_errors_fall_and_the_threshold_holds(source, unseen, people, tmp_path):
    adapt(source, camera(people, 8, seed=3, stain=6)).save(tmp_path / "model.pt")
    eer, fmr = judge(Verifier.load(tmp_path / "model.pt"), unseen)
    assert eer < 0.8 * judge(source, unseen)[0]
    assert 0.004 < fmr < 0.025


def test_more_photos_of_the_training_kind_move_only_the_thresholds(source):
    samples = camera(100, 3, seed=4)
    assert torch.equal(adapt(source, samples.replace(subjects=None)).score(samples, samples), source(samples, samples))


def test_a_shift_that_no_feature_shows_is_removed_too(source):
    samples, unseen = (camera(300, 4, seed=seed) for seed in (6, 7))
    samples, unseen = (each.replace(embeddings=each.embeddings + 0.4) for each in (samples, unseen))
    adapted = adapt(source, samples.replace(subjects=None))
    assert judge(adapted, unseen)[1] < 0.02 < judge(source, unseen)[1]
    home = camera(300, 4, seed=7)
    before, after = (model(unseen, unseen).median() - source(home, home).median() for model in (source, adapted))
    assert abs(after) < before / 3


def test_any_method_gets_new_thresholds_from_labels_but_not_without(unseen):
    source, samples = fit(camera(60, 4, seed=0), "plda"), camera(80, 4, seed=5, stain=6)
    assert 0.005 < judge(adapt(source, samples), unseen)[1] < 0.02 < judge(source, unseen)[1]
    with pytest.raises(InputError, match="give plda subjects"):
        adapt(source, samples.replace(subjects=None))


def test_too_little_and_a_black_box_are_refused(source, unseen):
    with pytest.raises(InputError, match="needs 100 usable images, and has 99"):
        adapt(source, unseen[:99].replace(subjects=None))
    with pytest.raises(InputError, match="mostly of a few people"):
        adapt(source, camera(4, 50, seed=2).replace(subjects=None))
    with pytest.raises(InputError, match="4 people or more"):
        adapt(source, unseen[:12])
    named = Samples(names=unseen[:40].names)
    scores = Comparisons(source(unseen[:40], unseen[:40]), named, named, matchers=("box",))
    with pytest.raises(InputError, match="black box"):
        adapt(fit(unseen[:40], scores=scores, steps=1), unseen)


def test_gd_adapted_on_clients_keeps_its_rate_for_single_pairs_too():
    def with_roles(samples):
        return samples.replace(roles=["enrol", "probe", "probe", "probe"] * (len(samples) // 4))

    source, unseen = fit(with_roles(camera(60, 4, seed=0)), "gd"), camera(200, 2, seed=1, stain=2)
    adapted = adapt(source, with_roles(camera(48, 4, seed=2, stain=2)))
    pairs = torch.cartesian_prod(torch.arange(200), torch.arange(200)).T
    single = adapted.score_pairs(unseen[::2], unseen[1::2], pairs[:, pairs[0] != pairs[1]])
    assert (single >= adapted.threshold(0.02)).float().mean() < 0.03
