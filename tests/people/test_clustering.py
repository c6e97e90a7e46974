import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from benchmarks.people import bcubed_error, best_cut_error
from qfr_torch import InputError, Samples, cluster, fit
from qfr_torch.model.scorer import Scorer
from qfr_torch.people.linking import Constraints, Linkage


def crowd(sizes, seed=0, noise=0.5):
    """People who are easy to tell apart, with so many images each."""
    generator, people = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    embeddings = generator.normal(size=(len(sizes), 64))[people] + noise * generator.normal(size=(len(people), 64))
    return Samples(embeddings.astype(np.float32), subjects=people)


@pytest.fixture(scope="module")
def model():
    return fit(crowd([4] * 60, seed=9), "raw")


@pytest.mark.parametrize("seed", range(3))
def test_linkage_at_one_level_is_scipys_average_linkage(model, seed):
    vectors = torch.nn.functional.normalize(crowd(np.arange(1, 25), seed).embeddings)
    nothing = Constraints(torch.full((300,), -1), torch.zeros(300, dtype=torch.bool), torch.empty(2, 0).long())
    ours = Linkage(Scorer.of(model), vectors, vectors, lambda first, _: first * 0 + 0.55, nothing)
    ours.run()
    assert adjusted_rand_score(ours.roots, fcluster(linkage(vectors, "average", "cosine"), 0.45, "distance")) == 1


def test_it_finds_people_of_any_size_and_numbers_the_largest_first(model):
    samples = crowd([1] * 20 + [3] * 20 + [200])
    found = cluster(model, samples)
    assert bcubed_error(samples.subjects, found) < 0.02
    assert (found[-200:] == 0).all()
    assert (found == cluster(model, samples.replace(subjects=np.zeros(len(samples), int)))).all()


def test_two_faces_in_one_photo_are_two_people(model):
    samples = crowd([6] * 5)
    photos = np.arange(30).astype(str)
    photos[[1, 2]] = "0"
    assert len(set(cluster(model, samples)[:3])) == 1
    assert len(set(cluster(model, samples.replace(extra={"photo": photos}))[:3])) == 3


def test_unusable_images_stay_out(model):
    samples = crowd([4] * 5)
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
    assert bcubed_error(test.subjects, cluster(fit(samples[samples.folds != "0"]), test)) < 0.7 * best_cut_error(test)
