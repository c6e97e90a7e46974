"""The routes that a GPU takes, on a simulated one: their arithmetic against float64, and what they cost."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from qfr_torch import metrics
from qfr_torch.data.assembly import define_trials
from qfr_torch.metrics import histogram
from qfr_torch.model import search, trial_scorer
from qfr_torch.model.scorer import Scorer
from qfr_torch.numerics.kernel import Compiled
from qfr_torch.training.lightning import LightningEngine
from qfr_torch.training.options import configure, known_methods
from qfr_torch.training.supervised import train
from tests.conftest import assert_same
from tests.model.test_tiling import many
from tests.simulated_gpu import DEVICE, simulated_gpu

pytestmark = pytest.mark.filterwarnings("ignore:no face")


@pytest.fixture
def gpu(monkeypatch):
    return lambda: simulated_gpu(monkeypatch)


def moved(samples):
    return samples.replace(
        **{name: getattr(samples, name).to(DEVICE) for name in ("embeddings", "features", "landmarks")}
    )


@pytest.mark.parametrize("method", known_methods())
def test_every_method_scores_as_in_float64(gpu, fitted, strangers, method):
    probes, gallery, verifier = many(strangers, 37), many(strangers[::-1], 131), fitted(method)
    probes.embeddings[3], gallery.embeddings[70] = torch.nan, 0
    exact = fitted(method).double()
    expected, pairs = exact.score(probes, gallery), exact.score_pairs(probes, gallery[:37])
    with gpu() as counts:
        verifier.to(DEVICE)
        assert_same(verifier.score(moved(probes), gallery), expected)
        assert method == "euclidean" or any(name == "sub_" for name, _ in counts.kernels)
        assert_same(verifier.verify(probes, verifier.enrol(gallery[:37]), 0.01).scores, pairs)
        assert_same(
            verifier.search(probes, verifier.enrol(gallery), 3)[0].nan_to_num(-torch.inf),
            expected.nan_to_num(-torch.inf).topk(3).values,
        )


@pytest.mark.parametrize("on_gpu", [True, False], ids=["float16", "bfloat16"])
@pytest.mark.parametrize(("size", "k"), [(5003, 1), (5003, 10), (20_001, 40), (130, 130)])
def test_a_screened_search_is_exact(gpu, fitted, strangers, monkeypatch, on_gpu, size, k):
    verifier, gallery, probes = fitted("bilinear"), many(strangers, size), many(strangers[::-1], 9)
    # The first probe has more equal best matches than are scored exactly, so that its proof fails.
    gallery = gallery.concatenate([gallery, probes[[0] * 150], probes[[1] * 3]]).replace(names=None)
    gallery.embeddings[60], probes.embeddings[5] = torch.nan, 0
    expected = fitted("bilinear").double().score(probes, gallery).nan_to_num(-torch.inf)
    again, fully = [], search._by_every_score
    monkeypatch.setattr(search, "_by_every_score", lambda *given: again.append(len(given[1])) or fully(*given))
    monkeypatch.setattr(search, "_MOST_SCREENED", 4096)
    if not on_gpu:
        monkeypatch.setattr(search, "screening_type", lambda *_: torch.bfloat16)
    with gpu():
        verifier.to(DEVICE if on_gpu else "cpu")
        scores, places = (each.cpu() for each in verifier.search(probes, verifier.enrol(gallery), k))
    assert_same(scores.nan_to_num(-torch.inf), expected.topk(k).values)
    assert_same(expected.gather(1, places.clamp_min(0)), scores.nan_to_num(-torch.inf))
    assert all(len(set(row)) == k for row in places[:5].tolist())
    assert k == 130 or 1 <= again[0] <= 4


@pytest.mark.parametrize("method", ["bilinear", "raw", "nc", "bn_discrete"])
def test_a_call_waits_for_the_host_twice_at_most(gpu, fitted, strangers, method):
    verifier, probes, gallery = fitted(method), many(strangers, 40), many(strangers, 3000)
    with gpu() as counts:
        probes, gallery, enrolled = moved(probes), moved(gallery), verifier.to(DEVICE).enrol(gallery)
        for call in (verifier.score, verifier.search):
            for side in (gallery, enrolled):
                counts.waits.clear()
                call(probes, side)
                assert 1 <= len(counts.waits) <= 2


def test_a_dense_result_is_written_once_from_a_gallery_that_is_split_once(gpu, fitted, strangers):
    verifier, probes, gallery = fitted("bilinear"), many(strangers, 700), many(strangers, 3001)
    with gpu() as counts:
        enrolled = verifier.to(DEVICE).enrol(gallery)
        verifier.score(probes, enrolled)
        counts.kernels.clear()
        verifier.score(probes, enrolled)
    assert [name for name, shapes in counts.kernels if any(3001 in shape[1:] for shape in shapes)] == ["mm"]
    assert not any(name == "cat" and shapes[0][0] == 3001 for name, shapes in counts.kernels)


def test_the_fused_encoder_gives_the_same_in_thirty_kernels(fitted, strangers):
    """Its kernels are those that the compiler schedules: loops that it has fused, and calls of matrix products."""
    verifier, counted = fitted("bilinear", sources=("measures", "norm")), []

    def count(nodes):
        # A CPU joins loops over the same rows that a GPU would launch one by one.
        apart = [each for node in nodes for each in getattr(node, "get_outer_nodes", lambda node=node: [node])()]
        counted.append(sum(type(node).__name__ != "NopKernelSchedulerNode" for node in apart))
        return nodes

    eager = Scorer.of(verifier)
    fused = replace(eager, encoder=Compiled(Scorer.encode_columns))
    with torch.no_grad(), torch._inductor.config.patch(_post_fusion_custom_pass=count, force_disable_caches=True):
        found, expected = (each.encode(strangers, "probe") for each in (fused, eager))
    assert not fused.encoder.failed
    assert len(counted) == 1
    assert counted[0] <= 30
    assert_same(found.codes["vector"], expected.codes["vector"])
    assert_same(found.trust, expected.trust)


def test_counting_keeps_an_exact_tail_and_copies_no_tile(gpu, fitted, strangers, monkeypatch):
    samples = many(strangers, 1500).replace(subjects=np.arange(1500) % 60 // 5)
    trials, verifier = define_trials(samples), fitted("bilinear")
    exact = trial_scorer.TrialScorer(Scorer.of(verifier), trials).distributions(trials)
    monkeypatch.setattr(trial_scorer, "MOST_KEPT", 0)
    monkeypatch.setattr(histogram, "_MOST_IN_THE_TAIL", 800)
    with gpu() as counts:
        found = trial_scorer.TrialScorer(Scorer.of(verifier.to(DEVICE)), trials).distributions(trials)
    assert [side.total for side in found] == [side.total for side in exact]
    np.testing.assert_allclose(found.impostor.values[-150:], exact.impostor.values[-150:], atol=1e-3)
    assert metrics.eer(*found) == pytest.approx(metrics.eer(*exact), abs=2e-4)
    assert not any(
        name == "_to_copy" and shapes[0][:1] == shapes[0][1:] != () and shapes[0][0] > 400
        for name, shapes in counts.kernels
    )


def test_the_equal_error_rate_is_narrowed_down_on_the_device(gpu):
    genuine, impostor = torch.randn(2, 10**6, generator=torch.Generator().manual_seed(0))
    with gpu() as counts:
        found = metrics.eer(genuine.to(DEVICE) + 3, impostor.to(DEVICE))
    assert found == metrics.eer(genuine + 3, impostor)
    assert sum(name == "_to_copy" and shapes == [(10**6,)] for name, shapes in counts.kernels) == 2


class WithoutDescent(LightningEngine):
    """Lightning knows no simulated device, so the networks stay as they start."""

    def descend(self, *_):
        pass


@pytest.mark.parametrize("method", ["bilinear", "plda", "gd"])
def test_a_fit_takes_its_sums_and_its_held_out_scores_there(gpu, faces, method):
    (config,), trials = configure([method], {}), define_trials(faces)
    expected, _ = train(config, trials, None, WithoutDescent())
    with gpu() as counts:
        verifier, _ = train(config, trials, None, WithoutDescent(device=DEVICE))
    assert sum(name == "mm" for name, _ in counts.kernels) > 10
    assert verifier.threshold(0.01) == pytest.approx(expected.threshold(0.01), abs=0.05)
