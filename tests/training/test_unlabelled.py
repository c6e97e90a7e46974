import numpy as np
import pytest
import torch

from benchmarks.bilinear_service import judge, places
from benchmarks.people import bcubed_error
from qfr_torch import InputError, Samples, Verifier, adapt, cluster, fit
from qfr_torch.training.lightning import LightningEngine
from qfr_torch.training.unlabelled import model_to_cluster_by
from tests.people.test_clustering import crowd

pytestmark = pytest.mark.filterwarnings("ignore:.* No error rate was measured")


@pytest.fixture(scope="module")
def population():
    with pytest.warns(UserWarning, match="Too few of them repeat"):
        return fit(crowd([1] * 400).replace(subjects=None))


def test_single_images_give_thresholds_that_hold_and_claim_nothing_else(population, tmp_path):
    population.save(tmp_path / "model.pt")
    loaded = Verifier.load(tmp_path / "model.pt")
    assert 0.3e-3 < judge([loaded], [crowd([2] * 300, seed=1)]).accepted.mean() < 3e-3
    assert (loaded.calibrated, loaded.held_out) == (False, {})
    with pytest.raises(InputError, match="no threshold of equal errors"):
        loaded.threshold()


def test_repeats_are_found_and_learnt_from():
    with pytest.warns(UserWarning, match="into [34]\\d people. It learnt from the [34]\\d who repeat"):
        verifier = fit(crowd([6] * 40).replace(subjects=None))
    assert (verifier.calibrated, verifier.held_out) == (False, {})
    assert judge([verifier], [crowd([3] * 50, seed=1)]).eer < 0.01


def test_a_few_labelled_people_and_many_unlabelled_images_both_count():
    samples = crowd([4] * 15 + [1] * 300)
    with pytest.warns(UserWarning, match="Only 60 of the 360 images are labelled"):
        verifier = fit(samples.replace(subjects=np.where(np.arange(360) < 60, samples.subjects, "")))
    assert verifier.calibration.supports(1e-3)
    assert not fit(samples[:60]).calibration.supports(1e-3)


def test_adapting_gives_ratios_only_with_labels(population):
    other = crowd([4] * 60, seed=2)
    assert adapt(population, other).calibrated
    adapted = adapt(population, other.replace(subjects=None))
    assert not adapted.calibrated
    assert torch.isfinite(torch.tensor(adapted.threshold(1e-2)))


@pytest.mark.parametrize(
    ("sizes", "method", "message"),
    [
        ([1] * 10, "bilinear", "needs 20 usable images"),
        ([1] * 99, "plda", "several images"),
        ([30] * 4 + [1] * 20, "bilinear", "mostly of a few people"),
    ],
)
def test_what_cannot_be_learnt_is_refused(sizes, method, message):
    with pytest.raises(InputError, match=message):
        fit(crowd(sizes).replace(subjects=None), method)


@pytest.mark.parametrize(("singles", "most"), [(False, 0.9), (True, 1.02)])
def test_real_faces_without_labels_beat_raw_and_keep_their_rate(real_data, singles, most):
    samples = Samples.load(real_data / "muct_mixed.npz")
    training, test = samples[samples.folds != "0"], samples[samples.folds == "0"]
    found = judge([fit((training[places(training) == 0] if singles else training).replace(subjects=None))], [test])
    assert found.eer < most * judge([fit(training, "raw")], [test]).eer
    assert 0.2e-3 < found.accepted.mean() < 3e-3


@pytest.mark.parametrize("sizes", [[100, 60], [150, 40, 40, 30, 20], [12] * 12, [300] + [1] * 150])
def test_a_library_of_a_few_people_clusters_without_a_model(sizes):
    samples = crowd(sizes)
    assert (
        bcubed_error(
            samples.subjects, cluster(model_to_cluster_by(samples, LightningEngine()), samples.replace(subjects=None))
        )
        < 0.03
    )


def test_one_person_alone_is_not_taken_for_many():
    with pytest.raises(InputError, match="may be one person"):
        model_to_cluster_by(crowd([100]), LightningEngine())
