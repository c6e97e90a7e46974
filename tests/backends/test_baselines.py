import pytest
import torch
import torch.nn.functional as F

from tests.conftest import described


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
        torch.stack(
            [verifier.backend.encode(*described(verifier, side), "probe")["measures"] for side in (probes, gallery)]
        ),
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
