import numpy as np
import pytest
import torch

from qfr_torch.projections import LinearDiscriminant


def test_lda_finds_the_peers_axes_and_whitens_within_people():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    generator, people = torch.Generator().manual_seed(0), torch.arange(5).repeat_interleave(40)
    noise = torch.randn(200, 8, generator=generator) @ torch.randn(8, 8, generator=generator)
    values = (torch.randn(5, 8, generator=generator)[people] + noise).double()
    ours = LinearDiscriminant(shrinkage=0)
    ours.fit(values, people)
    expected = LinearDiscriminantAnalysis().fit_transform(values, people)
    np.testing.assert_allclose(ours(values).abs(), np.abs(expected), rtol=0.02, atol=1e-6)


@pytest.mark.parametrize("whiten", [True, False])
def test_lda_generalises_with_fewer_images_than_pixels(whiten):
    generator, people = torch.Generator().manual_seed(0), torch.arange(10).repeat_interleave(6)
    values = torch.randn(10, 3000, generator=generator)[people] + torch.randn(60, 3000, generator=generator)
    seen, projection = torch.arange(60) % 6 < 5, LinearDiscriminant(whiten=whiten)
    projection.fit(values[seen], people[seen])
    nearest = torch.cdist(projection(values[~seen]), projection(values[seen])).argmin(1)
    assert people[seen][nearest].tolist() == list(range(10))
    assert torch.allclose(projection.axes.norm(dim=1), torch.ones(9)) != whiten
