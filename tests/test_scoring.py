"""The fast paths, against the plain ones."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from qfr_torch import Samples, fit, tiling
from qfr_torch.backends import discrete_network
from qfr_torch.evaluation.counting import Histogram
from qfr_torch.pipeline import Tile
from qfr_torch.scoring import screening
from qfr_torch.scoring.kernel import Kernel
from qfr_torch.scoring.product import product, split_product
from qfr_torch.scoring.selection import Best
from qfr_torch.training.recipes import METHODS


def draw(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def many(samples, count):
    rows = samples[np.arange(count) % len(samples)]
    return rows.replace(embeddings=rows.embeddings + draw(count, 64) / 3, names=None, subjects=None)


@pytest.mark.parametrize("multiply", [product, split_product])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_products_are_as_accurate_as_float32(device, multiply, scale):
    rows, columns = scale * draw(300, 530)[:, :523].to(device), draw(523, 200, seed=1).T.to(device)
    rows[:, 0] *= 50
    error = multiply(rows, columns) - rows.double() @ columns.double().T
    assert (error.abs() / rows.norm(dim=1, keepdim=True) / columns.norm(dim=1)).max() < 1e-6


def test_screening_never_drops_a_pair_that_reaches_its_threshold():
    """Every rounding error points the same way here, which is the worst case."""
    generator = torch.Generator().manual_seed(0)
    aligned = (1 + 2**-8 - 2**-20) * 2.0 ** torch.randint(-2, 2, (32, 100), generator=generator)
    for probes, gallery in [
        (aligned, torch.cat([aligned, draw(8160, 100) / 9])),
        (draw(64, 100), draw(8192, 100, seed=1)),
    ]:
        exact = probes.double() @ gallery.double().T
        to_beat = exact.topk(5).values[:, -1]
        rounded = screening.round_vectors(probes, probes=True), screening.round_vectors(gallery, probes=False)
        kept = torch.zeros_like(exact, dtype=torch.bool).index_put_(
            screening.candidates(*rounded, to_beat.float()), torch.tensor(True)
        )
        assert kept[exact >= to_beat[:, None]].all()
        assert kept.sum() < 4 * 5 * len(probes)


@pytest.mark.parametrize("screened", [True, False])
@pytest.mark.parametrize("enrolled", [True, False])
@pytest.mark.filterwarnings("ignore:no face")
def test_search_in_a_large_gallery_is_exact(fitted, strangers, monkeypatch, screened, enrolled):
    monkeypatch.setattr(tiling, "can_screen", lambda _: screened)
    verifier, gallery, probes = fitted("bilinear"), many(strangers, 40_003), many(strangers[::-1], 70)
    gallery.embeddings[35_000], probes.embeddings[5] = torch.nan, 0
    verifier.tile_shape = (48, 2048)
    expected = verifier.score(probes, gallery).nan_to_num(-torch.inf)
    scores, places = verifier.search(probes, verifier.enrol(gallery) if enrolled else gallery, k=7)
    torch.testing.assert_close(scores.nan_to_num(-torch.inf), expected.topk(7).values, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        expected.gather(1, places.clamp_min(0)), scores.nan_to_num(-torch.inf), atol=1e-4, rtol=0
    )


def test_reranking_skips_empty_and_repeated_candidates(fitted, strangers):
    verifier = fitted("bilinear")
    scores, places = verifier.rerank(strangers[:2], strangers, np.array([[50, -1, 1], [7, -1, 7]]))
    assert places.tolist() == [[1, 50, -1], [7, -1, -1]]
    torch.testing.assert_close(scores[0, :2], verifier.score(strangers[0], strangers[[1, 50]])[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_the_tile_loop_stays_on_its_device_and_never_reads_from_it(fitted, strangers, method):
    """The meta device holds no values, so it fails wherever a GPU would meet a CPU tensor or wait for the host."""
    verifier, gallery = fitted(method).requires_grad_(False), many(strangers, 640)
    tile = next(verifier.tiles(verifier.encode(gallery, "probe"), gallery))
    stacks = (
        [{key: code.to("meta") for key, code in codes.items()} for codes in stack]
        for stack in (tile.probes, tile.gallery)
    )
    with torch.no_grad():
        scores = verifier.to("meta").compare(Tile(tile.rows, tile.columns, *stacks, crossed=True))
    best, histogram = Best(640, 2, scores), Histogram(0, 1, scores.device)
    best.offer_tile(tile.rows, 0, scores)
    histogram.add(scores)
    assert (scores.shape, scores.device.type, best.scores.device.type) == ((640, 640), "meta", "meta")


def test_the_compiled_kernel_gives_the_eager_scores(fitted, strangers, device, monkeypatch):
    verifier, gallery = fitted("bn_discrete").to(device), many(strangers, 700)
    expected, kernel = verifier.score(gallery[:300], gallery), Kernel(discrete_network.mixture_ratio, break_even=0)
    monkeypatch.setattr(discrete_network, "_KERNEL", kernel)
    torch.testing.assert_close(verifier.score(gallery[:300], gallery), expected, atol=1e-4, rtol=1e-5)
    assert kernel.break_even == 0


def test_without_a_compiler_the_scores_are_the_same(fitted, strangers, tmp_path):
    verifier, gallery = fitted("bn_discrete"), many(strangers, 500)
    verifier.save(tmp_path / "model.pt")
    gallery.save(tmp_path / "faces.npz")
    code = """
import torch
from qfr_torch import Samples, Verifier
from qfr_torch.backends.discrete_network import _KERNEL
_KERNEL.break_even, faces = 0, Samples.load("faces.npz")
torch.save((Verifier.load("model.pt").score(faces, faces), _KERNEL.break_even), "scores.pt")
"""
    environment = os.environ | {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    scores, break_even = torch.load(tmp_path / "scores.pt")
    assert break_even == float("inf")
    torch.testing.assert_close(scores, verifier.score(gallery, gallery))


def test_fitting_and_scoring_leave_torchs_global_state_alone(faces):
    def state():
        return torch.get_rng_state().tolist(), torch.get_float32_matmul_precision(), torch.get_num_threads()

    before = state()
    fit(Samples(faces.embeddings, subjects=faces.subjects), steps=10).score(faces, faces)
    assert state() == before
