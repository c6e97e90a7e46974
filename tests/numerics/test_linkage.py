import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from qfr_torch.numerics.linkage import average_linkage


def test_clustering_is_average_linkage():
    vectors = torch.randn(120, 8, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    oracle = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=100 - 2)
    expected = oracle.fit_predict((100 - vectors @ vectors.T).fill_diagonal_(0))
    assert 5 < expected.max() < 60
    assert adjusted_rand_score(expected, average_linkage(vectors @ vectors.T, -1).cut(2)) == 1
