import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from qfr_torch import InputError
from qfr_torch.metrics.calibration import Calibration, logistic_map
from qfr_torch.metrics.distribution import Distribution

COUNT = 3000
GENUINE = torch.arange(COUNT) < COUNT // 3


def expert_scores(*gaps, seed=0):
    return torch.randn(COUNT, len(gaps), generator=torch.Generator().manual_seed(seed)) + GENUINE[
        :, None
    ] * torch.tensor(gaps)


def test_calibration_equals_balanced_logistic_regression():
    scores = (expert_scores(2.0)[:, 0] * 30 + 100).double().numpy()
    peer = LogisticRegression(C=1e9, class_weight="balanced", tol=1e-9).fit(scores[:, None] - 100, GENUINE)
    scale, shift = logistic_map(Distribution(scores[GENUINE]), Distribution(scores[~GENUINE]))
    assert (scale, shift + 100 * scale) == pytest.approx((peer.coef_.item(), peer.intercept_.item()), rel=0.01)


def test_calibration_is_finite_without_overlap_and_never_reverses_a_matcher():
    low, high = Distribution([0.0, 0.1]), Distribution([0.9, 1.0])
    assert 0 < logistic_map(high, low)[0] < 20
    assert logistic_map(low, high)[0] > 0


@pytest.mark.parametrize("decimals", [0, 9])
def test_a_threshold_meets_its_rate_closely_or_is_refused(decimals):
    impostor, calibration = (1e6 + np.random.default_rng(0).normal(size=50_000)).round(decimals), Calibration()
    calibration.fit(Distribution(impostor + 3), Distribution(impostor), affine=False)
    for fmr in (0.3, 1e-2, 1e-3, 6e-5):
        assert (0.98 * fmr if decimals else 0) <= np.mean(impostor >= calibration.half().threshold(fmr)) <= fmr
    with pytest.raises(InputError, match="needs 300,000 impostor pairs"):
        calibration.threshold(1e-5)
