"""The fast paths, against the plain ones."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from qfr_torch.backends.bayesian import discrete
from qfr_torch.numerics.kernel import Kernel


def draw(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def many(samples, count):
    rows = samples[np.arange(count) % len(samples)]
    return rows.replace(embeddings=rows.embeddings + draw(count, 64) / 3, names=None, subjects=None)


@pytest.mark.parametrize("screened", [True, False])
@pytest.mark.parametrize("enrolled", [True, False])
@pytest.mark.filterwarnings("ignore:no face")
def test_search_in_a_large_gallery_is_exact(fitted, strangers, monkeypatch, cut_tiles, screened, enrolled):
    monkeypatch.setattr("qfr_torch.model.search.screening_type", lambda *_: torch.bfloat16 if screened else None)
    verifier, gallery, probes = fitted("bilinear"), many(strangers, 40_003), many(strangers[::-1], 130)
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


def test_the_compiled_kernel_gives_the_eager_scores(fitted, strangers, device, monkeypatch):
    verifier, gallery = fitted("bn_discrete").to(device), many(strangers, 700)
    expected, kernel = verifier.score(gallery[:300], gallery), Kernel(discrete.mixture_ratio, break_even=0)
    monkeypatch.setattr(discrete, "_KERNEL", kernel)
    torch.testing.assert_close(verifier.score(gallery[:300], gallery), expected, atol=1e-4, rtol=1e-5)
    assert not kernel.compiled.failed


def test_without_a_compiler_the_scores_are_the_same(fitted, strangers, tmp_path):
    verifier, gallery = fitted("bn_discrete"), many(strangers, 500)
    verifier.save(tmp_path / "model.pt")
    gallery.save(tmp_path / "faces.npz")
    code = """
import torch
from qfr_torch import Samples, Verifier
from qfr_torch.backends.bayesian.discrete import _KERNEL
_KERNEL.break_even, faces = 0, Samples.load("faces.npz")
torch.save((Verifier.load("model.pt").score(faces, faces), _KERNEL.compiled.failed), "scores.pt")
"""
    environment = os.environ | {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    scores, failed = torch.load(tmp_path / "scores.pt")
    assert failed
    torch.testing.assert_close(scores, verifier.score(gallery, gallery))
