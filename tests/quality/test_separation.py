from itertools import combinations

import numpy as np
import pytest
import torch

from qfr_torch import Samples, snms_quality
from qfr_torch.quality.separation import dot_product_non_match, separate

SUBJECTS = np.repeat(list("abcdefg"), [3, 6, 1, 4, 2, 6, 9])[np.random.default_rng(0).permutation(31)]


def literal_quality(scores, subjects):
    """Eq. 2, 3 and 6, with the design matrix written out."""
    others = np.where(subjects[:, None] == subjects, np.nan, scores)
    nms = (scores - np.nanmean(others, 1)[:, None]) / np.nanstd(others, 1, ddof=1)[:, None]
    quality = np.full(len(subjects), np.nan)
    for person in set(subjects):
        if len(rows := np.flatnonzero(subjects == person)) >= 3:
            pairs = [pair for pair in combinations(rows, 2) if np.isfinite(scores[pair])]
            design = np.array([np.isin(rows, pair) / 2 for pair in pairs])
            quality[rows] = np.linalg.lstsq(design, [(nms[k, m] + nms[m, k]) / 2 for k, m in pairs], rcond=None)[0]
    return quality


@pytest.mark.parametrize("missing", [False, True])
def test_separation_equals_the_literal_least_squares(device, missing):
    scores = np.random.default_rng(1).normal(size=(31, 31)) + 3 * (SUBJECTS[:, None] == SUBJECTS)
    if missing:
        first, second, *_ = np.flatnonzero(SUBJECTS == "g")
        scores[first, second] = scores[second, first] = np.nan
    found = snms_quality(torch.from_numpy(scores).to(device), SUBJECTS)
    np.testing.assert_allclose(found.cpu(), literal_quality(scores, SUBJECTS), atol=1e-7)


def test_a_system_without_full_rank_still_fits_its_pairs():
    star = torch.tensor([0, 0, 0]), torch.tensor([1, 2, 3])
    quality = separate(torch.tensor([1.0, 2.0, 6.0]), *star, torch.zeros(4, dtype=torch.long))
    torch.testing.assert_close((quality[0] + quality[1:]) / 2, torch.tensor([1.0, 2.0, 6.0]).double())
    assert quality[0] == pytest.approx(3, abs=1e-3)


def test_non_match_statistics_from_moments_are_exact():
    vectors = torch.randn(31, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 2
    others = np.where(SUBJECTS[:, None] == SUBJECTS, np.nan, vectors @ vectors.T)
    found = dot_product_non_match(vectors, torch.from_numpy(np.unique(SUBJECTS, return_inverse=True)[1]))
    np.testing.assert_allclose(torch.stack(found), [np.nanmean(others, 1), np.nanstd(others, 1, ddof=1)])


def test_the_reference_qualities_of_imm_are_reproduced(real_data):
    samples = Samples.load(real_data / "imm.npz")
    units = torch.nn.functional.normalize(samples.embeddings)
    quality = snms_quality(units @ units.T, samples.subjects).view(40, 6)
    np.testing.assert_allclose(quality[0], [6.3629, 4.9765, 3.3446, 2.9890, 5.2666, 2.5786], atol=1e-4)
    np.testing.assert_allclose(quality.mean(0), [5.203, 4.023, -0.955, 2.040, 3.579, 3.356], atol=1e-3)
