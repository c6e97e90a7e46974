import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.linkage import average_linkage


def points(seed, noise):
    generator, people = torch.Generator().manual_seed(seed), torch.arange(24).repeat_interleave(torch.arange(1, 25))
    centres, shake = (torch.randn(count, 64, generator=generator) for count in (24, len(people)))
    return torch.nn.functional.normalize(centres[people] + noise * shake)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("as_matrix", [False, True])
def test_clear_clusters_are_those_of_scipys_average_linkage(seed, as_matrix):
    vectors = points(seed, 0.5)
    ours = average_linkage(*((vectors @ vectors.T, None) if as_matrix else (vectors, vectors)), 0.55)
    assert adjusted_rand_score(ours, fcluster(linkage(vectors, "average", "cosine"), 0.45, "distance")) == 1


@pytest.mark.parametrize("seed", range(5))
def test_no_two_clusters_are_left_above_the_level(seed):
    vectors, level = points(seed, 2), 0.05 * (seed + 1)
    means, sizes, _ = group_means(vectors, average_linkage(vectors, vectors, level))
    assert 1 < len(sizes) < len(vectors)
    assert (means @ means.T).fill_diagonal_(-1).max() <= level + 1e-6


def test_clusters_to_start_from_stay_together_and_marked_ones_apart():
    vectors, start = torch.ones(6, 2), torch.tensor([7, 7, 3, 9, 1, 2])
    found = average_linkage(vectors, vectors, 0, start, torch.arange(6) < 4)
    assert found[0] == found[1]
    assert len(set(found[1:4].tolist())) == len(set(found.tolist())) == 3


def test_best_partners_in_a_circle_still_merge():
    scores = torch.from_numpy(np.roll(np.eye(3), 1, 1) + 1)
    assert average_linkage(scores, None, 0.5).tolist() == [0, 0, 0]
