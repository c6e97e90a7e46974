"""The figures that the papers' methods must reach on the research data."""

import shutil
from dataclasses import replace

import faiss
import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from qfr_torch import Samples, fit
from qfr_torch.data.assembly import define_trials
from qfr_torch.evaluation.protocols.folds import Groups
from qfr_torch.evaluation.split_results import Analyses
from qfr_torch.evaluation.study import Study
from qfr_torch.training.lightning import LightningEngine
from qfr_torch.training.options import configure

PAPER_2 = "methods=[nc,gd,gated,fused]"


@pytest.fixture(autouse=True)
def _experiments_find_the_data(real_data, monkeypatch):
    monkeypatch.setenv("QFR_DATA", str(real_data))


def test_paper_1s_table(evaluate):
    figures = evaluate("experiment=paper1", "methods=[raw,bn_discrete]")
    assert figures["raw"]["eer"] == pytest.approx(0.1583, abs=5e-5)
    assert figures["bn_discrete"]["eer"] <= 0.85 * 0.1583


@pytest.mark.parametrize(
    ("pack", "raw", "network"),
    [("imm", 0.1583, 0.1216), ("yaleb", 0.0413, 0.0376)],
)
@pytest.mark.filterwarnings("ignore:left out")
def test_the_network_reaches_the_reference(evaluate, real_data, pack, raw, network):
    figures = evaluate(f"data.path={real_data / pack}.npz", "methods=[raw,bn_discrete]")
    assert figures["raw"]["eer"] == pytest.approx(raw, abs=1e-4)
    assert figures["bn_discrete"]["eer"] <= 1.05 * network


@pytest.mark.parametrize(("pack", "nc", "gd"), [("muct_manual", 0.0642, 0.0289), ("muct_auto", 0.1554, 0.1253)])
@pytest.mark.filterwarnings("ignore:these labels")
def test_paper_2s_table(evaluate, real_data, pack, nc, gd):
    ter = {name: figures["ter"] for name, figures in evaluate(f"data.path={real_data / pack}.npz", PAPER_2).items()}
    assert ter["nc"] <= 1.1 * nc
    assert ter["gd"] <= 1.1 * gd
    assert ter["gated"] < max(ter["nc"], ter["gd"])
    assert ter["fused"] <= 0.8 * min(ter["nc"], ter["gd"])


def test_paper_2_runs_from_photos(evaluate):
    figures = evaluate("experiment=orl", "methods=[euclidean,fused]")
    assert figures["fused"]["eer"] < figures["euclidean"]["eer"] < 0.25


def test_perturbations_make_up_for_noisy_eyes(evaluate, real_data):
    options = f"data.path={real_data / 'imm'}", "protocol=groups", "methods=[nc]", "data.eye_noise=0.06"
    assert evaluate(*options, "data.perturb=true")["nc"]["ter"] < 0.9 * evaluate(*options)["nc"]["ter"]


def test_fusing_faces_and_fingers(evaluate):
    figures = evaluate("experiment=bssr1")
    assert figures["fused"]["eer"] <= 0.004
    assert figures["fused"]["failures"] == 0 < figures["raw:face-C"]["failures"]


@pytest.mark.parametrize(
    ("file", "eer", "failures"),
    [
        ("scores/dev-1.txt", 0.062355, 54),
        ("scores/test-1.txt", 0.060927, 48),
        ("scores/dev-4col.txt", 0.066987, 0),
        ("scores/dev-5col.txt", 0.066987, 0),
        ("scores/dev-4col.tar.gz", 0.066987, 0),
        ("scores/test-4col.txt", 0.043910, 0),
        ("scores/scores-cmc-4col.txt", 0.08, 0),
        ("bssr1/face-C.csv", 0.044480, 0),
        ("bssr1/face-G.csv", 0.058027, 0),
        ("bssr1/finger-left.csv", 0.085131, 0),
        ("bssr1/finger-right.csv", 0.050406, 0),
    ],
)
def test_a_score_file_gives_its_eer(evaluate, real_data, file, eer, failures):
    figures = evaluate(f"data.scores={real_data / file}")["raw"]
    assert (round(figures["eer"], 6), figures["failures"]) == (eer, failures)


def test_photos_without_landmarks_are_embedded_trained_on_and_verified(qfr, real_data, yunet):
    shutil.copytree(real_data / "imm", "photos", ignore=shutil.ignore_patterns("*.asf"), copy_function=shutil.copyfile)
    detector = f"detector.path={yunet}"
    assert "240 of 240 images of 40 people" in qfr("embed", "data.path=photos", detector, "embedder=pixels", "out=run")
    assert "fewer errors" in qfr("train", "data.path=run/samples.npz", "out=run")
    verify = "verify", "checkpoint=run/model.pt", detector, "probe=photos/01-1m.jpg"
    assert "no match" not in qfr(*verify, "gallery=photos/01-2m.jpg")
    assert "no match" in qfr(*verify, "gallery=photos/02-1m.jpg")


def test_reranking_a_cosine_index_keeps_the_correct_first_hits(real_data):
    samples = Samples.load(real_data / "lfw_mixed.npz")
    verifier, unseen = fit(samples[samples.folds < "2"]), samples[samples.folds >= "2"]
    enrolled = np.isin(np.arange(len(unseen)), np.unique(unseen.subjects, return_index=True)[1])
    probes, gallery, index = unseen[~enrolled], unseen[enrolled], faiss.IndexFlatIP(128)
    index.add(normalize(gallery.embeddings.float()).numpy())
    candidates = index.search(normalize(probes.embeddings.float()).numpy(), 100)[1]
    exact, reranked = (
        verifier.search(probes, gallery, k=1)[1][:, 0],
        verifier.rerank(probes, gallery, candidates)[1][:, 0],
    )
    assert (exact == reranked)[gallery.subjects[exact] == probes.subjects].double().mean() >= 0.99


def test_gd_loses_accuracy_without_a_gallery_of_clients(real_data):
    trials, (config,) = define_trials(Samples.load(real_data / "muct_manual.npz")), configure(["gd"], {})
    study = Study(
        Groups(), replace(trials, clients=False), None, Analyses(), lambda _: LightningEngine(), torch.device("cpu")
    )
    assert study.of_method(config)["gd"].figures["ter"] == pytest.approx(0.0643, abs=0.002)
