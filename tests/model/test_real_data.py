"""What decisions must hold to on the research data. The benchmark measures it, and keeps its models."""

import numpy as np
import pytest

from benchmarks import elsewhere

pytestmark = [
    pytest.mark.usefixtures("real_data"),
    pytest.mark.xdist_group("elsewhere"),
    pytest.mark.filterwarnings("ignore:left out", "ignore:these labels", "ignore:training takes only"),
]


def test_on_every_move_a_model_keeps_its_gain_its_genuine_matches_and_its_rate():
    _, *rows = elsewhere.moves()
    eer, genuine, fmr, genuine_by_cohort, fmr_by_cohort, found, fpir = np.array([row[2:] for row in rows]).T
    assert len(rows) == 20
    assert eer.max() <= 1
    for matches in (genuine, genuine_by_cohort):
        assert matches.min() >= 0.5
        assert matches.mean() >= 0.85
    assert np.sort(fmr)[-2] <= 5
    assert fmr.max() <= 13
    assert fmr_by_cohort.max() <= 2.5
    assert fpir.max() <= 4
    assert found.min() >= 0.15


@pytest.mark.parametrize("boxed", [False, True])
def test_an_impostor_gains_little_by_choosing_features(boxed):
    assert max(elsewhere.attack("cfp", "bilinear", boxed)) <= 3


def test_poor_training_data_keeps_the_rate_or_refuses_it():
    _, _, dominant, mislabelled, clips = elsewhere.poor_data()
    assert dominant[1] < 0.9
    assert mislabelled[1] < 0.7
    assert [0.3 <= row[2] <= 3 for row in (dominant, mislabelled)] == [True, True]
    assert clips[2] == "refused"
