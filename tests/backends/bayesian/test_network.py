"""Paper 1's Bayesian network."""

import math
from itertools import product
from statistics import NormalDist

import pytest
import torch

from qfr_torch.backends.base import Context
from qfr_torch.backends.bayesian.continuous import ContinuousNetwork
from qfr_torch.backends.bayesian.cpds import FeaturePrior
from qfr_torch.backends.bayesian.discrete import DiscreteNetwork
from qfr_torch.backends.bayesian.network import Cases
from qfr_torch.data.pairs import PairList
from qfr_torch.training.lightning import LightningEngine
from tests.conftest import described

NETWORKS = [DiscreteNetwork, ContinuousNetwork]


def known_network(kind, tied):
    network = kind(Context(), tied=tied)
    network.reset(2)
    network.double().requires_grad_(False)
    for side, cpd in enumerate(network.quality_cpds):
        if kind is DiscreteNetwork:
            cpd.weights[:] = torch.tensor([[-1.5, 0, 1.5], [0.5, -1, 0.5], [0, 0, 0]]) * (1 - side / 2)
        else:
            cpd.weights[:], cpd.log_deviation[...] = torch.tensor([0.8, -0.3, 0.1]) * (1 - side / 2), -0.7
    if kind is DiscreteNetwork:
        ranks = torch.arange(3.0)[:, None] + torch.arange(3.0) * (1 if tied else 0.5)
        network.score_cpd.means[:] = torch.stack([0.1 * ranks, 1 + ranks])
        network.score_cpd.log_deviations[:] = torch.stack([0 * ranks, -0.1 * ranks])
    else:
        network.score_cpd.weights[:] = torch.tensor([[0, 0.1, 0.2], [3, 1, 0.5]])[:, : 2 if tied else 3]
        network.score_cpd.log_deviations[:] = torch.tensor([0, -0.3])
    return network


def sample_cases(network, count, hidden=0.0):
    """Pairs of different images drawn from ``network``, with a share of the labels ``hidden``."""
    torch.manual_seed(0)
    features, match = torch.randn(2, count, 2).double(), torch.arange(count) % 2
    sides = list(zip([network.quality_cpds[0], network.quality_cpds[-1]], features, strict=True))
    if isinstance(network, DiscreteNetwork):
        labels = torch.stack([cpd.log_prob(f).exp().multinomial(1)[:, 0] for cpd, f in sides])
        scores = torch.normal(*(table[match, *labels] for table in network.score_cpd.gaussians()))
    else:
        labels = torch.stack([torch.normal(cpd.mean(f), cpd.log_deviation.exp()) for cpd, f in sides])
        intercept, *slopes = network.score_cpd.coefficients()[match].T
        scores = torch.normal(
            intercept + (torch.stack(slopes) * labels).sum(0), network.score_cpd.log_deviations.exp()[match]
        )
    labels = labels.flatten().double().masked_fill(torch.rand(2 * count) < hidden, torch.nan)
    rows = torch.arange(2 * count).view(2, -1)
    return Cases(features.flatten(0, 1), labels, PairList(*rows, match.bool(), scores), torch.ones(count).double())


def started(kind, tied, cases):
    network = kind(Context(), tied=tied)
    network.reset(2)
    network.double().initialise(cases)
    return network


def tables(network):
    """The parameters, in a form that is the same wherever the distribution is."""
    scores = network.score_cpd.gaussians() if isinstance(network, DiscreteNetwork) else network.score_cpd.parameters()
    return torch.cat([each.detach().flatten() for each in (*network.quality_cpds.parameters(), *scores)])


@pytest.mark.parametrize("options", [{}, {"states": 4, "tied": False}, {"states": 1}])
def test_inference_equals_enumeration(fitted, strangers, device, options):
    verifier = fitted("bn_discrete", **options).double().to(device)
    probes, gallery, network = strangers[:30], strangers[2:32], verifier.backend
    found, calibrated = verifier.infer(probes, gallery), verifier.score_pairs(probes, gallery)
    features = [described(verifier, side).features.tolist() for side in (probes, gallery)]
    cosines = torch.cosine_similarity(probes.embeddings.double(), gallery.embeddings.double()).to(device)
    means, deviations = (table.tolist() for table in network.score_cpd.gaussians())

    def softmax(side, values):
        *weights, biases = network.quality_cpds[side].weights.tolist()
        odds = [math.exp(b + sum(w[k] * f for w, f in zip(weights, values, strict=True))) for k, b in enumerate(biases)]
        return [each / sum(odds) for each in odds]

    for pair, score in enumerate(network.standardise(cosines).tolist()):
        probe, entry, prior = (
            softmax(0, features[0][pair]),
            softmax(-1, features[1][pair]),
            network.match_prior.tolist(),
        )
        joint = {
            (m, i, j): prior[m] * probe[i] * entry[j] * NormalDist(means[m][i][j], deviations[m][i][j]).pdf(score)
            for m, i, j in product((0, 1), range(network.states), range(network.states))
        }
        impostor, genuine = (sum(p for state, p in joint.items() if state[0] == m) for m in (0, 1))
        ratio = math.log(genuine / prior[1] / (impostor / prior[0]))
        best = int(found.match[pair]), int(found.probe_quality[pair]), int(found.gallery_quality[pair])
        assert joint[best] == pytest.approx(max(joint.values()))
        roots = sum(network.feature_prior.log_prob(calibrated.new_tensor(side[pair])).item() for side in features)
        assert float(found.log_density[pair]) == pytest.approx(math.log(genuine + impostor) + roots)
        assert float(found.log_ratio[pair]) == pytest.approx(ratio)
        assert float(found.match_posterior[pair]) == pytest.approx(genuine / (genuine + impostor))
        for axis, posterior in ((1, found.probe_posterior), (2, found.gallery_posterior)):
            worst = sum(p for state, p in joint.items() if state[axis] == 0) / (genuine + impostor)
            assert float(posterior[pair, 0]) == pytest.approx(worst)
        assert float(calibrated[pair]) == pytest.approx(
            float(verifier.calibration.scale * ratio + verifier.calibration.shift)
        )


@pytest.mark.parametrize("tied", [True, False])
def test_the_closed_integral_equals_quadrature(fitted, strangers, tied):
    verifier = fitted("bn_continuous", tied=tied).double().requires_grad_(False)
    probe, gallery, network = strangers[0], strangers[1], verifier.backend
    grid = torch.linspace(-7, 7, 701).double()
    priors = [
        network.quality_cpds[side].log_prob(grid, described(verifier, each).features).exp()
        for side, each in ((0, probe), (-1, gallery))
    ]
    score = network.standardise(torch.cosine_similarity(probe.embeddings.double(), gallery.embeddings.double()))
    likelihood = torch.stack(
        [
            torch.distributions.Normal(a + b * grid[:, None] + c * grid, noise.exp()).log_prob(score).exp()
            for (a, b, c), noise in zip(network.score_cpd.coefficients(), network.score_cpd.log_deviations, strict=True)
        ]
    ) * (priors[0][:, None] * priors[1])
    ratio, joint = (likelihood[1].sum() / likelihood[0].sum()).log(), likelihood * network.match_prior[:, None, None]
    match, first, second = torch.unravel_index(joint.argmax(), joint.shape)
    found = verifier.infer(probe, gallery)
    torch.testing.assert_close(found.log_ratio[0], ratio)
    torch.testing.assert_close(verifier.score_pairs(probe, gallery)[0], verifier.calibration(ratio))
    torch.testing.assert_close(found.probe_posterior[0], joint.sum((0, 2)) @ grid / joint.sum())
    assert found.match == match
    assert torch.cat([found.probe_quality, found.gallery_quality]).tolist() == pytest.approx(
        grid[[first, second],].tolist(), abs=0.02
    )


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("hidden", [0.6, 1.0])
def test_em_never_lowers_the_likelihood(kind, tied, hidden):
    cases = sample_cases(known_network(kind, tied), 600, hidden if kind is DiscreteNetwork else hidden - 0.1)
    network = started(kind, tied, cases)
    climb = torch.stack([network.em_step(cases) for _ in range(25)])
    assert climb.diff().min() > -1e-10
    assert climb[-1] > climb[0] + 1e-3


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("tied", [True, False])
def test_gradient_ascent_from_nothing_reaches_the_closed_form(kind, tied):
    cases = sample_cases(known_network(kind, tied), 2000)
    network = kind(Context(), tied=tied)
    network.reset(2)
    LightningEngine().minimise(network.double(), lambda: -network.log_likelihood(cases))
    torch.testing.assert_close(tables(network), tables(started(kind, tied, cases)), atol=0.01, rtol=0)


@pytest.mark.parametrize("method", ["bn_discrete", "bn_continuous"])
@pytest.mark.parametrize("fit", ["em", "gradient"])
def test_the_three_fits_agree_when_every_image_has_a_label(fitted, strangers, method, fit):
    expected = fitted(method).score(strangers, strangers)
    torch.testing.assert_close(fitted(method, fit=fit).score(strangers, strangers), expected, atol=0.02, rtol=0.01)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("hidden", [0.0, 0.5])
def test_known_parameters_are_recovered(kind, tied, hidden):
    truth = known_network(kind, tied)
    cases = sample_cases(truth, 40_000, hidden)
    network = started(kind, tied, cases)
    for _ in range(12 if hidden else 0):
        network.em_step(cases)
    torch.testing.assert_close(tables(network), tables(truth), atol=0.1, rtol=0)


@pytest.mark.parametrize("kind", NETWORKS)
def test_the_likelihood_passes_gradcheck(kind):
    network = known_network(kind, tied=False)
    cases, names = (
        sample_cases(network, 12, hidden=0.5),
        {name: value for name, value in network.named_parameters() if value.numel()},
    )
    network.forward = network.log_likelihood

    def likelihood(*values):
        return torch.func.functional_call(network, dict(zip(names, values, strict=True)), (cases,))

    assert torch.autograd.gradcheck(likelihood, [value.clone().requires_grad_() for value in names.values()])


def test_an_empty_state_pair_takes_its_class_mean_and_a_constant_score_keeps_a_variance():
    cases = sample_cases(known_network(DiscreteNetwork, True), 400)
    cases.labels.clamp_(max=1)
    cases.pairs.scores[cases.match == 0] = 0.25
    mean, deviation = started(DiscreteNetwork, True, cases).score_cpd.gaussians()
    torch.testing.assert_close(mean[1, 2, 2], cases.pairs.scores[cases.match == 1].mean())
    assert 0 < deviation[0].min() < 0.02


def test_the_feature_prior_is_the_sample_gaussian():
    features, prior = torch.randn(500, 3, generator=torch.Generator().manual_seed(0)).double() + 1, FeaturePrior()
    prior.maximise(features)
    expected = torch.distributions.MultivariateNormal(features.mean(0), features.T.cov()).log_prob(features)
    torch.testing.assert_close(prior.log_prob(features), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("method", ["bn_discrete", "bn_continuous", "bn_em"])
def test_an_opposite_embedding_is_never_a_match(fitted, strangers, method):
    verifier = fitted(method)
    assert verifier.score_pairs(
        strangers, strangers.replace(embeddings=-strangers.embeddings)
    ).max() < verifier.threshold(0.01)


@pytest.mark.parametrize("method", ["bn_discrete", "bn_continuous"])
@pytest.mark.filterwarnings("ignore:no face")
def test_a_failure_to_acquire_is_never_inferred_to_match(fitted, strangers, method):
    broken = strangers[:3].replace(embeddings=strangers.embeddings[:3].index_fill(0, torch.tensor(1), torch.nan))
    found = fitted(method).infer(broken, broken)
    assert found.match.tolist() == [True, False, True]
    assert found.match_posterior.isnan().tolist() == found.log_ratio.isnan().tolist() == [False, True, False]
