import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from qfr_torch.numerics.moments import ridge


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("signal", [0.1, 1.0])
def test_ridge_is_the_one_that_cross_validation_picks(signal):
    inputs = torch.randn(60, 20, dtype=torch.float64)
    targets = inputs @ torch.randn(20, 3, dtype=torch.float64) * signal + torch.randn(60, 3)
    penalties = inputs.square().sum().item() / 20 * np.logspace(-3, 3, 25)

    def criterion(penalty):
        hat = inputs @ torch.linalg.solve(inputs.T @ inputs + penalty * torch.eye(20), inputs.T)
        return (targets - hat @ targets).square().sum() / (60 - 1.4 * hat.trace()) ** 2

    expected = Ridge(min(penalties, key=criterion), fit_intercept=False).fit(inputs, targets).coef_
    np.testing.assert_allclose(ridge(inputs, targets, 60).T, expected, atol=1e-6)
