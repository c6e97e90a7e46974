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
    assert found.outcomes[familiar].tolist() == np.where(accepted, "match", "no_match")[familiar].tolist()
    assert set(found.reasons[familiar]) == set(found.codes[familiar]) == {""}
    assert [model.verify(probes[row], gallery[row]).outcomes[0] for row in range(20)] == found.outcomes[:20].tolist()


def test_an_unfamiliar_image_is_inconclusive_only_between_two_thresholds(model, tmp_path):
    samples = camera(300, 2, seed=1)
    probes, gallery = samples[::2], Samples.concatenate([samples[1:300:2], samples[1:300:2]])
    odd = probes.replace(features=probes.features + torch.tensor([0, 9]))
    found, lax = model.verify(odd, gallery), model.threshold(0.01)
    scores, (strict,) = found.scores.numpy(), set(found.thresholds)
    assert strict == pytest.approx(model.threshold(1e-4), abs=0.3 * (strict - lax))
    expected = np.select([scores < lax, scores < strict], ["no_match", "inconclusive"], "match")
    assert found.outcomes.tolist() == expected.tolist()
    assert len(set(expected)) == 3
    assert found.codes.tolist() == np.where(expected == "inconclusive", "unfamiliar", "").tolist()
    model.enrol(odd).save(tmp_path / "gallery.pt")
    reasons = model.verify(gallery, Gallery.load(tmp_path / "gallery.pt")).reasons
    assert "the gallery image is unlike the photos that the model was trained on" in reasons


MEASURES = ["brightness", "log_eye_distance"]


@pytest.fixture(scope="module")
def measured():
    """A model whose features are two that this package measures."""
    return fit(camera(200, 5, seed=0).replace(feature_names=MEASURES), fmr=0.01)


def moved(samples, step):
    return samples.replace(features=samples.features + torch.tensor(step), feature_names=MEASURES)


def test_a_larger_face_is_familiar_and_a_smaller_or_darker_one_is_named_in_plain_words(measured):
    samples = camera(300, 2, seed=1)
    assert (measured.trust(moved(samples, [0, 9])) == 1).float().mean() > 0.97
    for step, words in (([0, -9], "the face is unusually small"), ([-9, 9], "it is unusually dark")):
        assert (measured.trust(moved(samples, step)) < 1).all()
        found = measured.verify(moved(samples[::2], step), moved(samples[1::2], [0, 0]))
        said = {reason.partition(";")[0] for reason in found.reasons[found.outcomes == "inconclusive"]}
        assert f"the probe is unlike the photos that the model was trained on: {words}" in said


@pytest.mark.parametrize("as_templates", [False, True])
@pytest.mark.parametrize(
    ("probe", "entry", "outcome", "code"),
    [
        ({"failures": ["no face"]}, {}, "inconclusive", "unusable"),
        ({}, {"retake": ["several faces"]}, "inconclusive", "several_faces"),
        ({"retake": ["too dark, covered"]}, {"retake": ["covered"]}, "inconclusive", "shared_defect"),
        ({"retake": ["too dark"]}, {"retake": ["covered"]}, "match", "retake"),
    ],
)
def test_what_bars_a_match_whatever_its_score(model, probe, entry, outcome, code, as_templates):
    face = camera(1, 1, seed=1).replace(templates=["one"] if as_templates else None)
    sides = face.replace(**probe), face.replace(**entry)
    for found in (model.verify(*sides), model.identify(*sides), model.identify(sides[0], model.enrol(sides[1]))):
        assert (found.outcomes[0], found.codes[0]) == (outcome, code)
        assert all(words in found.reasons[0] for side in (probe, entry) for (words,) in side.values())


@pytest.mark.parametrize(
    ("retake", "code"),
    [
        (["covered", "covered", "", "", ""], "shared_defect"),
        (["covered", "", "", "", ""], "retake"),
        (["several faces", "", "", "", ""], "several_faces"),
    ],
)
def test_a_template_has_the_defects_of_a_good_part_of_its_photos(model, retake, code):
    photos = camera(1, 5, seed=1)
    template = photos.replace(retake=retake, templates=["ann"] * 5)
    assert model.verify(photos[0].replace(retake=["covered"]), template).codes[0] == code


@pytest.mark.parametrize(("people", "images"), [(900, 1), (150, 6), (40, 20)])
def test_a_cohort_brings_the_rate_back_without_its_labels(model, people, images):
    cohort, unseen = look_alikes(people, images, seed=2), look_alikes(500, 1, seed=3)
    threshold = model.threshold(0.003, cohort=cohort.replace(subjects=None))
    assert (
        0.0015 < impostor_rate(model, unseen, threshold) < 0.005 < impostor_rate(model, unseen, model.threshold(0.003))
    )
    assert model.threshold(0.003, cohort=cohort) == threshold
    assert model.threshold(0.003, cohort=model.enrol(cohort)) == pytest.approx(threshold, abs=0.05)


def frames(samples, count, seed=0):
    clips = samples[np.arange(len(samples)).repeat(count)]
    shake = torch.randn(clips.embeddings.shape, generator=torch.Generator().manual_seed(seed))
    return clips.replace(embeddings=clips.embeddings + 0.1 * shake)


@pytest.mark.parametrize("seed", range(6))
def test_no_cohort_turns_a_pair_into_a_match(model, seed):
    generator, pairs = np.random.default_rng(seed), camera(200, 2, seed=3, stain=seed % 2)
    cohort = frames(camera(generator.integers(30, 200), 1, seed=seed, stain=seed % 3), generator.integers(1, 10))
    cohort = cohort.replace(embeddings=cohort.embeddings - cohort.embeddings.mean(0))
    alone, checked = (model.verify(pairs[::2], pairs[1::2], cohort=each) for each in (None, cohort))
    assert (checked.thresholds >= alone.thresholds).all()
    assert not ((checked.outcomes == "match") & (alone.outcomes != "match")).any()


@pytest.mark.parametrize("people", [1, 2, 5])
def test_a_few_people_are_no_cohort(model, people):
    with pytest.warns(UserWarning, match="mostly a few people"):
        assert model.threshold(0.01, cohort=camera(people, 300 // people, seed=4)) == model.threshold(0.01)


@pytest.mark.parametrize("people", [1, 3, 10])
def test_frequent_people_in_a_cohort_are_not_taken_for_impostors(model, people):
    frequent = camera(people, 40, seed=4)
    cohort, pairs = Samples.concatenate([frequent, camera(150, 1, seed=5)]), (frequent[::2], frequent[1::2])
    alone, checked = ((model.verify(*pairs, cohort=each).outcomes == "match").sum() for each in (None, cohort))
    assert checked >= 0.9 * alone > 0


def test_identify_names_the_enrolled_and_few_strangers(model):
    everyone = look_alikes(700, 2, seed=6)
    gallery, probes = everyone[:200:2], everyone[1::2]
    found = model.identify(probes, model.enrol(gallery), fpir=0.1)
    assert (found.people[:100] == gallery.subjects).mean() > 0.4
    trained = model.threshold(fpir=0.1, gallery_size=100)
    assert 0.02 < (found.people[100:] != "").mean() < 0.2 < (found.scores[100:] >= trained).float().mean()
    assert ((found.people != "") == (found.outcomes == "match")).all()
    assert ((found.scores.numpy() >= found.thresholds) == (found.outcomes == "match")).all()
    assert found.threshold > trained == model.identify(probes, gallery.replace(subjects=None), fpir=0.1).threshold


def test_a_probe_in_a_watch_list_depends_on_no_other(model):
    everyone = look_alikes(100, 2, seed=6)
    gallery, probes = model.enrol(everyone[:80:2]), everyone[1::2]
    alone = [model.identify(probes[row], gallery) for row in range(len(probes))]
    together = model.identify(Samples.concatenate([probes, frames(probes[[0, 90]], 200)]), gallery)
    assert together.outcomes[:100].tolist() == [each.outcomes[0] for each in alone]
    np.testing.assert_allclose(together.thresholds[:100], [each.thresholds[0] for each in alone], atol=1e-4)


def test_a_second_entry_of_a_person_is_no_stranger(model):
    frequent, others = camera(3, 60, seed=1), camera(30, 1, seed=2)
    gallery = Samples.concatenate([frequent[::2], others.replace(subjects=np.char.add("other ", others.subjects))])
    found = model.identify(frequent[1::2], gallery, fpir=0.05)
    by_training = found.scores >= model.threshold(fpir=0.05, gallery_size=len(gallery))
    assert (found.people == frequent.subjects[1::2]).sum() >= 0.9 * by_training.sum() > 60


def test_masked_faces_raise_no_threshold_for_the_others(model):
    faces, masked = camera(120, 1, seed=1), np.arange(120) % 2 == 0
    faces.embeddings[masked] += 0.55 * camera(1, 1, seed=2).embeddings
    marked, clear = faces.replace(retake=np.where(masked, "covered", "")), faces[~masked]
    lowest = model.threshold(fpir=0.01, gallery_size=120)
    assert model.identify(clear, marked).threshold < lowest + 0.5 < model.identify(clear, faces).threshold
    assert model.threshold(0.01, cohort=marked) < model.threshold(0.01) + 0.5 < model.threshold(0.01, cohort=faces)


def test_a_name_goes_to_one_face_of_a_photo(model):
    ann = camera(1, 1, seed=1).replace(subjects=["ann"])
    faces = frames(ann, 3).replace(names=["a", "a#2", "b"], extra={"photo": ["a", "a", "b"]})
    faces = faces[np.argsort(model.score(faces, ann)[:, 0].numpy())].replace(names=faces.names, extra=faces.extra)
    found = model.identify(Samples.concatenate([faces, faces]), ann)
    assert found.people.tolist() == ["", "ann", "ann"] * 2
    assert (found.outcomes[0], found.codes[0]) == ("inconclusive", "named_in_photo")
    assert found.reasons[0] == "another face in this photo is more like ann"


def test_a_black_box_is_verified_from_its_scores(fitted, faces, strangers):
    scores = Comparisons(fitted("raw").score(faces, faces), faces.names, faces.names)
    box, given = fit(faces, scores=scores, steps=40), fitted("raw").score_pairs(strangers[:2], strangers[[1, 30]])
    assert box.verify(strangers[:2], strangers[[1, 30]], 0.01, scores=given).outcomes.tolist() == ["match", "no_match"]
    with pytest.raises(InputError, match="scores="):
        box.verify(strangers[:2], strangers[:2])
