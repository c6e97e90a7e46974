"""The fast paths, against the plain ones."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map

from qfr_torch.backends.bayesian import discrete
from qfr_torch.metrics.histogram import Histogram
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.tiling import crossed_tiles
from qfr_torch.numerics.kernel import Kernel
from qfr_torch.numerics.selection import TopK
from qfr_torch.training.method_files import known_methods


def draw(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def on_meta(values):
    return values.to("meta")


def many(samples, count):
    rows = samples[np.arange(count) % len(samples)]
    return rows.replace(embeddings=rows.embeddings + draw(count, 64) / 3, names=None, subjects=None)


@pytest.mark.parametrize("screened", [True, False])
@pytest.mark.parametrize("enrolled", [True, False])
@pytest.mark.filterwarnings("ignore:no face")
def test_search_in_a_large_gallery_is_exact(fitted, strangers, monkeypatch, cut_tiles, screened, enrolled):
    monkeypatch.setattr("qfr_torch.model.scorer.can_screen", lambda _: screened)
    verifier, gallery, probes = fitted("bilinear"), many(strangers, 40_003), many(strangers[::-1], 70)
    gallery.embeddings[35_000], probes.embeddings[5] = torch.nan, 0
    cut_tiles((48, 2048))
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


@pytest.mark.parametrize("method", known_methods())
def test_the_tile_loop_stays_on_its_device_and_never_reads_from_it(fitted, strangers, method):
    """The meta device holds no values, so it fails wherever a GPU would meet a CPU tensor or wait for the host."""
    verifier, gallery = fitted(method).requires_grad_(False), many(strangers, 640)
    scorer = Scorer.of(verifier)
    tile = next(crossed_tiles(scorer, scorer.encode(gallery, "probe"), gallery))
    probes, entries = (
        replace(side, backend=tree_map(on_meta, side.backend), matchers=tree_map(on_meta, side.matchers))
        for side in (tile.probes, tile.gallery)
    )
    verifier.to("meta")
    with torch.no_grad():
        scores = scorer.compare(replace(tile, probes=probes, gallery=entries))
    best, histogram = TopK(640, 2, scores), Histogram(0, 1, scores.device)
    best.offer_tile(tile.rows, 0, scores)
    histogram.add(scores)
    assert (scores.shape, scores.device.type, best.scores.device.type) == ((640, 640), "meta", "meta")


def test_the_compiled_kernel_gives_the_eager_scores(fitted, strangers, device, monkeypatch):
    verifier, gallery = fitted("bn_discrete").to(device), many(strangers, 700)
    expected, kernel = verifier.score(gallery[:300], gallery), Kernel(discrete.mixture_ratio, break_even=0)
    monkeypatch.setattr(discrete, "_KERNEL", kernel)
    torch.testing.assert_close(verifier.score(gallery[:300], gallery), expected, atol=1e-4, rtol=1e-5)
    assert kernel.break_even == 0


def test_without_a_compiler_the_scores_are_the_same(fitted, strangers, tmp_path):
    verifier, gallery = fitted("bn_discrete"), many(strangers, 500)
    verifier.save(tmp_path / "model.pt")
    gallery.save(tmp_path / "faces.npz")
    code = """
import torch
from qfr_torch import Samples, Verifier
from qfr_torch.backends.bayesian.discrete import _KERNEL
_KERNEL.break_even, faces = 0, Samples.load("faces.npz")
torch.save((Verifier.load("model.pt").score(faces, faces), _KERNEL.break_even), "scores.pt")
"""
    environment = os.environ | {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    scores, break_even = torch.load(tmp_path / "scores.pt")
    assert break_even == float("inf")
    torch.testing.assert_close(scores, verifier.score(gallery, gallery))
