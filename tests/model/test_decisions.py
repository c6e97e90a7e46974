"""Decisions in a world whose truth is known."""

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, Gallery, InputError, Samples, fit
from tests.training.test_adaptation import camera


@pytest.fixture(scope="module")
def model():
    return fit(camera(200, 5, seed=0), fmr=0.01)


def impostor_rate(model, samples, threshold):
    return float(
        (model.score(samples, samples)[np.not_equal.outer(samples.subjects, samples.subjects)] >= threshold)
        .float()
        .mean()
    )


def look_alikes(people, images, seed):
    """Another population, whose strangers resemble each other while no single image is unusual."""
    samples = camera(people, images, seed)
    families = torch.randn(8, 48, generator=torch.Generator().manual_seed(99))[samples.numbered() % 8]
    return samples.replace(embeddings=(samples.embeddings + 0.6 * families) / 1.08)


def test_familiar_pairs_are_decided_by_the_threshold_of_the_trained_rate(model):
    samples = camera(150, 2, seed=1)
    probes, gallery = samples[::2], Samples.concatenate([samples[1:150:2], samples[1:150:2]])
    found, familiar = model.verify(probes, gallery), ((model.trust(probes) == 1) & (model.trust(gallery) == 1)).numpy()
    accepted = (model.score_pairs(probes, gallery) >= model.threshold(0.01)).numpy()
    assert found.threshold == model.threshold(0.01) != model.threshold()
    assert (
        found.outcomes.tolist() == np.where(familiar, np.where(accepted, "match", "no_match"), "inconclusive").tolist()
    )
    assert ((found.reasons == "") == familiar).all()
    assert [model.verify(probes[row], gallery[row]).outcomes[0] for row in range(20)] == found.outcomes[:20].tolist()


def test_an_unfamiliar_or_unusable_image_is_never_a_match(model, tmp_path):
    good = camera(3, 1, seed=1)
    odd = good.replace(features=good.features + torch.tensor([[0, 0], [0, 9], [0, 0]]), failures=["", "", "no face"])
    model.enrol(odd[:2]).save(tmp_path / "gallery.pt")
    found = model.verify(odd, good)
    assert found.outcomes.tolist() == ["match", "inconclusive", "inconclusive"]
    assert found.reasons[1] == "the probe is unlike the training images: its feature_1 is unusually high"
    assert found.reasons[2] == "the probe cannot be used: no face"
    assert model.verify(good[:2], Gallery.load(tmp_path / "gallery.pt")).reasons[1].startswith("the gallery image is")


@pytest.mark.parametrize(("people", "images"), [(900, 1), (150, 6), (40, 20)])
def test_a_cohort_brings_the_rate_back_without_its_labels(model, people, images):
    cohort, unseen = look_alikes(people, images, seed=2), look_alikes(500, 1, seed=3)
    threshold = model.threshold(0.003, cohort=cohort.replace(subjects=None))
    assert (
        0.0015 < impostor_rate(model, unseen, threshold) < 0.005 < impostor_rate(model, unseen, model.threshold(0.003))
    )
    assert model.threshold(0.003, cohort=cohort) == threshold
    assert model.threshold(0.003, cohort=model.enrol(cohort)) == pytest.approx(threshold, abs=0.05)


def test_a_cohort_of_a_new_kind_makes_that_kind_decidable(model):
    cohort, pairs = camera(600, 1, seed=2, stain=6), camera(100, 2, seed=3, stain=6)
    assert (model.verify(pairs[::2], pairs[1::2]).outcomes == "inconclusive").mean() > 0.9
    assert (model.verify(pairs[::2], pairs[1::2], cohort=cohort).outcomes == "inconclusive").mean() < 0.1


@pytest.mark.parametrize(("people", "strangers"), [(1, 0), (2, 0), (5, 0), (1, 60)])
def test_a_few_people_are_no_cohort(model, people, strangers):
    few = Samples.concatenate([camera(people, 300 // people, seed=4), camera(60, 1, seed=5)[:strangers]])
    with pytest.warns(UserWarning, match="mostly a few people"):
        assert model.threshold(0.01, cohort=few) == model.threshold(0.01)


def test_identify_names_the_enrolled_and_few_strangers(model):
    everyone = look_alikes(700, 2, seed=6)
    gallery, probes = everyone[:200:2], everyone[1::2]
    found = model.identify(probes, model.enrol(gallery), fpir=0.1)
    assert (found.people[:100] == gallery.subjects).mean() > 0.4
    assert 0.04 < (found.people[100:] != "").mean() < 0.2
    assert ((found.people != "") == (found.outcomes == "match")).all()
    assert found.threshold > model.threshold(fpir=0.1, gallery_size=100)
    assert model.identify(probes[0], gallery, fpir=0.1).threshold == model.threshold(fpir=0.1, gallery_size=100)


def test_a_black_box_is_verified_from_its_scores(fitted, faces, strangers):
    scores = Comparisons(fitted("raw").score(faces, faces), faces.names, faces.names)
    box, given = fit(faces, scores=scores, steps=40), fitted("raw").score_pairs(strangers[:2], strangers[[1, 30]])
    assert box.verify(strangers[:2], strangers[[1, 30]], 0.01, scores=given).outcomes.tolist() == ["match", "no_match"]
    with pytest.raises(InputError, match="scores="):
        box.verify(strangers[:2], strangers[:2])
