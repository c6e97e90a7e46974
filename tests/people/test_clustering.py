import numpy as np
import pytest
import torch

from benchmarks.people import bcubed_error, best_cut_error
from qfr_torch import InputError, Samples, cluster, fit
from qfr_torch.people.clustering import name_clusters


def crowd(sizes, seed=0, noise=0.5):
    """People who are easy to tell apart, with so many images each."""
    generator, people = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    embeddings = generator.normal(size=(len(sizes), 64))[people] + noise * generator.normal(size=(len(people), 64))
    return Samples(embeddings.astype(np.float32), subjects=people)


@pytest.fixture(scope="module")
def model():
    return fit(crowd([4] * 60, seed=9), "raw")


def unnamed(sizes, **options):
    return crowd(sizes, **options).replace(subjects=None)


def test_it_finds_people_of_any_size_and_numbers_the_largest_first(model):
    samples = crowd([1] * 20 + [3] * 20 + [200])
    found = cluster(model, samples.replace(subjects=None))
    assert bcubed_error(samples.subjects, found) < 0.02
    assert (found[-200:] == 0).all()


def test_new_photos_join_the_people_already_named(model):
    samples = crowd([6] * 3)
    # The first person has two names, and the last one's name is also on a stranger's photo.
    named = samples.replace(subjects=["ann", "bea", *[""] * 4, "cy", *[""] * 5, "di", "di", *[""] * 4])
    named.embeddings[13] = crowd([1], seed=5).embeddings
    found = cluster(model, named)
    people = name_clusters(named, found)
    assert people[6:].tolist() == ["cy"] * 6 + ["di"] * 6
    assert people[:2].tolist() == ["ann", "bea"]
    assert set(people[:6]) == {"ann", "bea"}
    assert len(set(found)) == 4


def test_a_name_on_a_poor_photo_reaches_its_cluster(model):
    samples = crowd([5] * 3).replace(subjects=["ann", "bea", *[""] * 13], retake=["blurred"] * 2 + [""] * 13)
    assert name_clusters(samples, cluster(model, samples)).tolist() == ["ann", "bea", *["ann"] * 3, *[""] * 10]


def test_folders_name_clusters_but_force_none(model):
    samples = crowd([6] * 3)
    folders = np.array(["ann"] * 4 + ["party"] * 5 + ["trip"] * 6 + ["beach"] * 3)
    filed = samples.replace(
        subjects=folders, extra={"path": [f"photos/{each}/{row}.jpg" for row, each in enumerate(folders)]}
    )
    found = cluster(model, filed)
    assert bcubed_error(samples.subjects, found) == 0
    assert name_clusters(filed, found)[::6].tolist() == ["ann", "party", "beach"]


@pytest.mark.parametrize("faces", [2, 3])
def test_a_mirror_or_a_collage_splits_no_other_photo(model, faces):
    samples, photos = unnamed([12] * 3), np.arange(36).astype(str)
    photos[:faces] = "0"
    found = cluster(model, samples.replace(extra={"photo": photos}))
    assert len(set(found[:faces])) == faces
    assert len(set(found[faces:12])) == 1
    assert found[11] in found[:faces]


@pytest.mark.parametrize("strength", [0.7, 1.5, 2.5])
def test_masked_photos_do_not_bridge_two_people(model, strength):
    samples, masked = unnamed([5, 5]), np.arange(10) % 5 >= 3
    samples.embeddings[masked] += strength * crowd([1], seed=3).embeddings
    found = cluster(model, samples.replace(retake=np.where(masked, "covered", "")))
    assert len(set(found[:3])) == len(set(found[5:8])) == 1
    assert set(found[:5]) & set(found[5:]) <= {-1}


def test_near_copies_of_a_poor_photo_are_one_person(model):
    samples = Samples.concatenate([unnamed([4] * 5), unnamed([6], seed=1, noise=0.05), unnamed([1], seed=2)])
    found = cluster(model, samples.replace(retake=[""] * 20 + ["blurred"] * 7))
    assert found[20:].tolist() == [0] * 6 + [-1]


def test_unusable_images_stay_out(model):
    samples = unnamed([4] * 5)
    samples.embeddings[[0, 7]] = torch.tensor([torch.nan, 0])[:, None]
    assert np.flatnonzero(cluster(model, samples) < 0).tolist() == [0, 7]
    assert cluster(model, samples[[0, 7]]).tolist() == [-1, -1]
    assert cluster(model, samples[1]).tolist() == [0]


def test_a_score_that_is_no_inner_product_is_refused(fitted, strangers):
    with pytest.raises(InputError, match="inner product"):
        cluster(fitted("bn_discrete"), strangers)


def test_real_faces_cluster_better_than_by_the_cosine_at_its_best_cut(real_data):
    samples = Samples.load(real_data / "muct_mixed.npz")
    test = samples[samples.folds == "0"]
    found = cluster(fit(samples[samples.folds != "0"]), test.replace(subjects=None))
    assert bcubed_error(test.subjects, found) < 0.7 * best_cut_error(test)
