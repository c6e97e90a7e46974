import numpy as np
import pytest
import torch

from qfr_torch.numerics.components import PrincipalComponents


@pytest.mark.parametrize("shape", [(200, 20), (20, 200), (1100, 1100)])
def test_principal_components_equal_the_peer(shape):
    from sklearn.decomposition import PCA

    values = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 0.8 ** torch.arange(shape[1])
    ours = PrincipalComponents(0.9)
    ours.fit(values)
    np.testing.assert_allclose(ours(values).abs(), np.abs(PCA(0.9).fit_transform(values.double())), atol=2e-3)
