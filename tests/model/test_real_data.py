"""What decisions must hold to on the research data. The benchmark measures it, and keeps its models."""

import numpy as np
import pytest

from benchmarks import elsewhere

pytestmark = [
    pytest.mark.usefixtures("real_data"),
    pytest.mark.xdist_group("elsewhere"),
    pytest.mark.filterwarnings("ignore:left out", "ignore:these labels", "ignore:training takes only"),
]


def test_moved_models_keep_their_gain_and_their_rate():
    pairs = [("lfw_clean", "lfw_mixed"), ("muct_mixed", "frmdb"), ("lfw_clean", "muct_mixed")]
    eer, _, lone, cohort, *_ = np.array([elsewhere.move(*pair) for pair in pairs]).T
    assert eer.max() <= 1.1
    assert np.exp(np.log(eer).mean()) <= 0.97
    assert cohort.max() <= 3
    assert np.exp(np.log(cohort).mean()) >= 0.3
    assert lone[[pair[0] == "muct_mixed" or pair == ("lfw_clean", "lfw_mixed") for pair in pairs]].max() <= 3


@pytest.mark.parametrize("boxed", [False, True])
def test_an_impostor_gains_little_by_choosing_features(boxed):
    assert max(elsewhere.attack("cfp", "bilinear", boxed)) <= 3


def test_poor_training_data_keeps_the_rate_or_refuses_it():
    _, _, dominant, mislabelled, clips = elsewhere.poor_data()
    assert dominant[1] < 0.9
    assert mislabelled[1] < 0.7
    assert [0.3 <= row[2] <= 3 for row in (dominant, mislabelled)] == [True, True]
    assert clips[2] == "refused"
