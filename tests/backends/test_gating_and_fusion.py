"""Gating, fusion, the baselines and calibration."""

from statistics import NormalDist

import torch

from qfr_torch import metrics
from qfr_torch.backends.base import Context
from qfr_torch.backends.fusion import Fusion
from qfr_torch.backends.gating import Gating
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.data.pairs import PairList
from qfr_torch.training.lightning import LightningEngine

COUNT = 3000
GENUINE = torch.arange(COUNT) < COUNT // 3


def data_of(scores, features=None):
    """Pair n is the images 2n and 2n + 1."""
    probes = 2 * torch.arange(COUNT)
    people = torch.stack([probes, probes + ~GENUINE], 1).flatten()
    features = torch.zeros(2 * COUNT, 0) if features is None else features.repeat_interleave(2, 0)
    return TrainingData(None, features, people, PairList(probes, probes + 1, GENUINE, scores), 1 / 3)


def expert_scores(*gaps, seed=0):
    return torch.randn(COUNT, len(gaps), generator=torch.Generator().manual_seed(seed)) + GENUINE[
        :, None
    ] * torch.tensor(gaps)


def trained(kind, data):
    backend = kind(Context(data.pairs.scores.shape[1], cosine=False))
    backend.fit(data, LightningEngine())
    return backend.requires_grad_(False)


def test_gating_follows_equation_6_whatever_the_units():
    scores = expert_scores(2.0, 2.5, 1.5)
    margins, risks = [], []
    for column in scores.T.double():
        margin = (column - metrics.eer_threshold(column[GENUINE], column[~GENUINE])) / column.std(correction=0)
        errors = [(margin[GENUINE & (margin < 0)], GENUINE.sum()), (margin[~GENUINE & (margin >= 0)], (~GENUINE).sum())]
        gaussians = [
            (NormalDist(e.mean().item(), e.std(correction=0).item()), len(e) / total.item()) for e, total in errors
        ]
        margins.append(margin)
        risks.append([sum(rate * gaussian.pdf(m) for gaussian, rate in gaussians) for m in margin.tolist()])
    expected = torch.stack(margins).gather(0, torch.tensor(risks, dtype=torch.float64).argmin(0)[None])[0].float()
    data = data_of(scores * torch.tensor([1, 1000, 0.01]) + 5)
    assert torch.isclose(trained(Gating, data).score_data(data), expected, atol=1e-3).float().mean() > 0.998


def test_gating_in_the_degenerate_cases():
    scores = expert_scores(2.0, 40.0, 60.0, 0.0)
    scores[:, 3] = 7
    gating = trained(Gating, data_of(scores))
    scores[:10, 1:3], scores[:5, 0] = torch.nan, torch.nan
    found, margins = gating.score_data(data_of(scores)), gating.margins(list(scores.T))
    assert found[:5].isnan().all()
    assert torch.equal(found[5:10], margins[0, 5:10])
    torch.testing.assert_close(found[10:].abs(), margins[1:3, 10:].abs().amax(0), atol=1e-4, rtol=0)


def test_fusion_finds_the_true_ratio_with_or_without_a_matcher():
    scores, gaps = expert_scores(1.0, 2.0), torch.tensor([1.0, 2.0])
    fusion, terms = trained(Fusion, data_of(scores * 50 + 3)), scores * gaps - gaps.square() / 2
    scores[::2, 1], scores[0, 0] = torch.nan, torch.nan
    found = fusion.score_data(data_of(scores * 50 + 3))
    assert found[0].isnan()
    assert (found[1::2] - terms[1::2].sum(1)).abs().mean() < 0.15
    assert (found[2::2] - terms[2::2, 0]).abs().mean() < 0.15


def test_fusion_weighs_each_matcher_by_quality():
    """The feature says which of the two matchers is mere noise."""
    first = torch.arange(COUNT) % 2 == 0
    scores = torch.where(first[:, None], expert_scores(3.0, 0.0), expert_scores(0.0, 3.0))
    aware, blind = data_of(scores, 2.0 * first[:, None] - 1), data_of(scores)
    assert trained(Fusion, aware).eer_on(aware) < 0.6 * trained(Fusion, blind).eer_on(blind)
