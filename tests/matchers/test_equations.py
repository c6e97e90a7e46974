"""Paper 2's matchers, against its equations as they are printed."""

import pytest
import torch

from qfr_torch import GradientDirection, InputError
from qfr_torch.matchers import MATCHERS
from qfr_torch.numerics.codes import Pairs

OPTIONS = {"gd": {"sigma": 2.0}, "ggd": {"sigma": 1.0}, "agd": {"neighbours": 3}}


def draw(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


WORLD = draw(200, 12, seed=9) @ (torch.eye(12) + draw(12, 12, seed=8) / 6)


def build(name, **options):
    matcher = MATCHERS[name](**OPTIONS.get(name, {}) | options)
    matcher.fit(WORLD, torch.arange(200) // 10)
    return matcher


def literal(name, probes, templates, sigma=None, neighbours=3, rivals=None):
    probes, templates = probes.double(), templates.double()
    precision = torch.linalg.inv(WORLD.T.cov()) if name == "ggd" else torch.eye(12).double()
    scores = torch.empty(len(probes), len(templates)).double()
    for i, template in enumerate(templates):
        others = templates[(templates != template).any(1)] if rivals is None else rivals
        for row, x in enumerate(probes):
            if name == "agd":
                gradient = others[(others - template).norm(dim=1).argsort()[:neighbours]].mean(0) - template
            else:
                squares = ((x - others) @ precision * (x - others)).sum(1)
                gradient = precision @ ((-squares / (2 * sigma**2)).softmax(0) @ (others - template))
            scores[row, i] = -((x - template) @ gradient).abs() / gradient.norm()
    return scores


def test_the_simple_matchers_equal_their_equations(device):
    probes, templates = draw(7, 12).to(device), draw(9, 12, seed=1).to(device)
    cosine = torch.cosine_similarity(probes[:, None], templates, dim=2)
    torch.testing.assert_close(build("cosine")(probes, templates), cosine)
    torch.testing.assert_close(build("nc")(probes, templates), cosine.abs())
    torch.testing.assert_close(build("euclidean")(probes, templates), -(probes[:, None] - templates).norm(dim=2))


@pytest.mark.parametrize("name", ["gd", "ggd", "agd"])
@pytest.mark.parametrize("sigma", [1e-3, 0.3, 2.0, 1e4])
@pytest.mark.parametrize("case", ["plain", "on its template", "far off", "enrolled twice"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-8), (torch.float32, 1e-3)])
def test_gradient_directions_equal_the_literal_sums(device, name, sigma, case, dtype, tolerance):
    probes, templates = draw(9, 12), draw(15, 12, seed=1)
    if case == "on its template":
        probes = templates[:9] + probes * torch.tensor([0, 0, 0, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.3])[:, None]
    elif case == "far off":
        probes, templates = probes + 1e4, templates + 1e4
    elif case == "enrolled twice" and name != "agd":
        templates[3], probes[0] = templates[0], templates[0] + probes[0] / 10
    probes, templates = probes.to(dtype), templates.to(dtype)
    matcher = build(name, **({} if name == "agd" else {"sigma": sigma})).to(device)
    found = matcher(probes.to(device), templates.to(device)).cpu()
    assert found.dtype == dtype
    torch.testing.assert_close(found.double(), literal(name, probes, templates, sigma), atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", ["gd", "ggd", "agd"])
def test_without_clients_the_rivals_are_the_training_people(name):
    probes, templates, matcher = draw(5, 12), draw(4, 12, seed=1), build(name)
    entries, context = matcher.prepare(templates, clients=False)
    found = matcher.compare(Pairs(matcher.encode(probes, context), entries, crossed=True))
    rivals = WORLD.view(20, 10, 12).mean(1)
    torch.testing.assert_close(found, literal(name, probes, templates, OPTIONS[name].get("sigma"), rivals=rivals))


@pytest.mark.parametrize("name", MATCHERS)
def test_a_probe_scores_the_same_alone_as_in_a_batch(name):
    probes, gallery, matcher = draw(6, 12), draw(8, 12, seed=1), build(name)
    torch.testing.assert_close(matcher(probes[:1], gallery), matcher(probes, gallery)[:1])


@pytest.mark.parametrize("name", MATCHERS)
def test_matchers_pass_gradcheck(name):
    assert torch.autograd.gradcheck(
        build(name), (draw(3, 12).requires_grad_(), draw(6, 12, seed=1).requires_grad_()), fast_mode=True
    )


def test_a_single_template_has_no_direction():
    with pytest.raises(InputError, match="needs rivals"):
        GradientDirection(sigma=1.0)(draw(2, 12), draw(1, 12))


@pytest.mark.parametrize("crossed", [True, False])
def test_a_small_distance_between_long_vectors_keeps_its_digits(device, crossed):
    gallery = 16 * torch.nn.functional.normalize(draw(50, 128)).float()
    probes, matcher = gallery + 1e-4 * draw(50, 128, seed=1).float(), build("euclidean")
    entries, shared = matcher.prepare(gallery.to(device), clients=True)
    found = matcher.compare(Pairs(matcher.encode(probes.to(device), shared), entries, crossed)).cpu()
    expected = -(probes.double()[:, None] - gallery.double()).norm(dim=2)
    torch.testing.assert_close(found.double(), expected if crossed else expected.diagonal(), atol=0, rtol=1e-4)
