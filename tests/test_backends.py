"""Gating, fusion, the baselines and calibration."""

from statistics import NormalDist

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

from qfr_torch import InputError, metrics
from qfr_torch.backends.base import Context
from qfr_torch.backends.evidence import Evidence
from qfr_torch.backends.fusion import Fusion
from qfr_torch.backends.gating import Gating
from qfr_torch.calibration import Calibration, logistic_map
from qfr_torch.evaluation.distribution import Distribution
from qfr_torch.training.lightning import LightningEngine

COUNT = 3000
GENUINE = torch.arange(COUNT) < COUNT // 3


def evidence_of(scores, features=None):
    """Pair n is the images 2n and 2n + 1."""
    probes = 2 * torch.arange(COUNT)
    people = torch.stack([probes, probes + ~GENUINE], 1).flatten()
    features = torch.zeros(2 * COUNT, 0) if features is None else features.repeat_interleave(2, 0)
    return Evidence(None, features, people, probes, probes + 1, scores, 1 / 3)


def expert_scores(*gaps, seed=0):
    return torch.randn(COUNT, len(gaps), generator=torch.Generator().manual_seed(seed)) + GENUINE[
        :, None
    ] * torch.tensor(gaps)


def trained(kind, evidence):
    backend = kind(Context(evidence.scores.shape[1], cosine=False))
    backend.fit(evidence, LightningEngine())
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
    evidence = evidence_of(scores * torch.tensor([1, 1000, 0.01]) + 5)
    assert torch.isclose(trained(Gating, evidence).score_evidence(evidence), expected, atol=1e-3).float().mean() > 0.998


def test_gating_in_the_degenerate_cases():
    scores = expert_scores(2.0, 40.0, 60.0, 0.0)
    scores[:, 3] = 7
    gating = trained(Gating, evidence_of(scores))
    scores[:10, 1:3], scores[:5, 0] = torch.nan, torch.nan
    found, margins = gating.score_evidence(evidence_of(scores)), gating.margins(list(scores.T))
    assert found[:5].isnan().all()
    assert torch.equal(found[5:10], margins[0, 5:10])
    torch.testing.assert_close(found[10:].abs(), margins[1:3, 10:].abs().amax(0), atol=1e-4, rtol=0)


def test_fusion_finds_the_true_ratio_with_or_without_a_matcher():
    scores, gaps = expert_scores(1.0, 2.0), torch.tensor([1.0, 2.0])
    fusion, terms = trained(Fusion, evidence_of(scores * 50 + 3)), scores * gaps - gaps.square() / 2
    scores[::2, 1], scores[0, 0] = torch.nan, torch.nan
    found = fusion.score_evidence(evidence_of(scores * 50 + 3))
    assert found[0].isnan()
    assert (found[1::2] - terms[1::2].sum(1)).abs().mean() < 0.15
    assert (found[2::2] - terms[2::2, 0]).abs().mean() < 0.15


def test_fusion_weighs_each_matcher_by_quality():
    """The feature says which of the two matchers is mere noise."""
    first = torch.arange(COUNT) % 2 == 0
    scores = torch.where(first[:, None], expert_scores(3.0, 0.0), expert_scores(0.0, 3.0))
    aware, blind = evidence_of(scores, 2.0 * first[:, None] - 1), evidence_of(scores)
    assert trained(Fusion, aware).error(aware) < 0.6 * trained(Fusion, blind).error(blind)


@pytest.mark.parametrize(("method", "top"), [("snorm", None), ("asnorm", 20)])
def test_normalisation_equals_its_formula(fitted, faces, strangers, method, top):
    units = F.normalize(strangers.embeddings)
    cohort = (units @ F.normalize(faces.embeddings).T).sort(descending=True).values[:, :top]
    z = (units @ units.T - cohort.mean(1, keepdim=True)) / cohort.std(1, correction=0, keepdim=True)
    torch.testing.assert_close(fitted(method, top=top).score(strangers, strangers), (z + z.T) / 2, atol=2e-4, rtol=0)


def test_qmf_is_linear_in_the_score_and_in_each_minimum_and_maximum(fitted, strangers):
    verifier, probes, gallery = fitted("qmf").requires_grad_(False), strangers[:30], strangers[30:]
    qmf, measures = (
        verifier.backend,
        torch.stack([verifier.encode(side, "probe")["measures"] for side in (probes, gallery)]),
    )
    score = qmf.score_scale(fitted("asnorm").score_pairs(probes, gallery))
    expected = qmf.slope * score + qmf.bias + measures.amin(0) @ qmf.weights[0] + measures.amax(0) @ qmf.weights[1]
    torch.testing.assert_close(verifier.score_pairs(probes, gallery), verifier.calibration(expected), atol=1e-3, rtol=0)


def test_plda_is_the_ratio_of_two_joint_gaussians(fitted, faces, strangers):
    verifier, units = fitted("plda"), F.normalize(faces.embeddings.double()).view(32, 6, 64)
    within = (units - units.mean(1, keepdim=True)).flatten(0, 1).T.cov(correction=32)
    within, between = (
        (1 - amount) * matrix + amount * matrix.trace() / 64 * torch.eye(64)
        for matrix, amount in ((within, 0.3), (units.mean(1).T.cov(), 0.5))
    )
    pairs = (F.normalize(strangers.embeddings.double()) - units.mean((0, 1))).view(30, 128)
    same, different = (
        torch.distributions.MultivariateNormal(
            0 * pairs[0], torch.kron(link, between) + torch.kron(torch.eye(2), within)
        )
        for link in (torch.ones(2, 2), torch.eye(2))
    )
    expected = verifier.calibration((same.log_prob(pairs) - different.log_prob(pairs)).float())
    torch.testing.assert_close(verifier.score_pairs(strangers[::2], strangers[1::2]), expected, atol=1e-3, rtol=0)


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
