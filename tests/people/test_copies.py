import pytest
import torch
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from qfr_torch.people.copies import NEAR_COPY, SAME_PHOTO, find_copies


@pytest.mark.parametrize(("cosine", "noise", "groups"), [(SAME_PHOTO, 1e-4, 1), (NEAR_COPY, 0.2, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_copies_are_those_that_comparing_every_pair_finds(cosine, noise, groups, seed):
    generator = torch.Generator().manual_seed(seed)
    photos = torch.randint(400, (1500,), generator=generator)
    vectors = torch.randn(400, 64, generator=generator)[photos] + noise * torch.randn(1500, 64, generator=generator)
    vectors, people = torch.nn.functional.normalize(vectors), (photos + (torch.arange(1500) < 50)) % groups
    expected = connected_components((vectors @ vectors.T >= cosine) & (people[:, None] == people))[1]
    found = find_copies(vectors, cosine, people)
    assert adjusted_rand_score(found, expected) == 1
    assert (found <= torch.arange(1500)).all()
