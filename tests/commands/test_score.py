import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, Samples, Verifier, fit, metrics
from tests.commands.conftest import table, torchrun, write_matrix
from tests.model.test_decisions import look_alikes
from tests.training.test_adaptation import camera


@pytest.mark.parametrize("shape", [None, (7, 5)])
def test_score_writes_every_pair_in_input_order(qfr, files, expected, cut_tiles, shape):
    cut_tiles(shape)
    assert "unlike the training data" in qfr("score", *files)
    scores = np.load("out/scores.npy")
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_a_result_too_large_for_the_disk_is_refused_at_the_start(qfr, files, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _, real=shutil.disk_usage: real(".")._replace(free=1000))
    assert "top_k=" in qfr("score", *files, fails=True)
    assert not Path("out").exists()


def test_a_search_names_its_matches_and_decides_for_the_gallery_size(qfr, files, expected, fitted, strangers):
    fitted("bilinear").enrol(strangers[::5]).save("gallery.pt")
    qfr("score", *files, "gallery=gallery.pt", "top_k=2", "fpir=0.1")
    rows, threshold = table("out/matches.csv"), fitted("bilinear").threshold(1 - 0.9 ** (1 / 12))
    assert [row["gallery"] for row in rows] == strangers.names[::5][(-expected).argsort()[:, :2]].ravel().tolist()
    assert [row["probe"] for row in rows[::2]] == strangers.names[1::2].tolist()
    decided = np.array([row["outcome"] != "inconclusive" for row in rows])
    assert [row["match"] == "true" for row in rows] == (
        decided & (np.sort(expected)[:, :-3:-1].ravel() >= threshold)
    ).tolist()
    found = fitted("bilinear").identify(strangers[1::2], strangers[::5], fpir=0.1)
    assert [row["outcome"] for row in rows[::2]] == found.outcomes.tolist()


def test_a_large_job_is_its_own_cohort_and_says_how_far_the_threshold_moved(qfr):
    model, images = fit(camera(200, 5, seed=0), steps=40), look_alikes(300, 2, seed=1)
    model.save("model.pt")
    images[::2].save("probes.npz")
    images[1::2].save("gallery.npz")
    job = "score", "checkpoint=model.pt", "probes=probes.npz", "gallery=gallery.npz", "top_k=1", "out=out"
    moved = model.threshold(1e-3, cohort=(images[::2], images[1::2])) - model.threshold(1e-3)
    assert f"moved by {moved:+.3g}" in qfr(*job)
    strict = sum(row["outcome"] == "match" for row in table("out/matches.csv"))
    assert "as set in training" in qfr(*job, "cohort=none")
    assert sum(row["outcome"] == "match" for row in table("out/matches.csv")) > strict


def test_listed_pairs_are_scored_and_judged_without_people(qfr, evaluate, files, expected, strangers):
    probes, gallery = strangers[1::2], strangers[::5]
    pairs = [(p, g) for p in range(30) for g in range(0, 12, 2) if probes.names[p] != gallery.names[g]]
    labels = np.array([probes.subjects[p] == gallery.subjects[g] for p, g in pairs])
    lines = [
        f"{int(same)} {probes.names[p]}.jpg {gallery.names[g]}.jpg" for same, (p, g) in zip(labels, pairs, strict=True)
    ]
    Path("trials.txt").write_text("\n".join(lines))
    qfr("score", *files, "trials=trials.txt")
    scores = expected[*zip(*pairs, strict=True)]
    np.testing.assert_allclose([float(row["score"]) for row in table("out/scores.csv")], scores, atol=1e-4)
    strangers.replace(subjects=None).save("nameless.npz")
    eer = pytest.approx(metrics.eer(scores[labels], scores[~labels]))
    assert evaluate("checkpoint=model.pt", "data.path=nameless.npz", "trials=trials.txt")["bilinear"]["eer"] == eer
    assert evaluate("data.scores=out/scores.csv")["raw"]["eer"] == eer


def test_a_black_box_of_distances_is_trained_on_and_rescored(qfr, files, fitted, faces, strangers):
    for name, samples in (("seen", faces), ("new", strangers)):
        write_matrix(f"{name}.csv", samples, 1e4 * (1 - fitted("raw").score(samples, samples)))
        samples.replace(embeddings=None).save(f"{name}.npz")
    assert "data.distance=true" in qfr("train", "data.path=seen.npz", "data.scores=seen.csv", fails=True)
    assert "symmetric" in qfr("evaluate", "data.scores=seen.csv", fails=True)
    qfr("train", "data.path=seen.npz", "data.scores=seen.csv", "data.distance=true", "method=bn_discrete", "out=box")
    qfr("score", "checkpoint=box/model.pt", "scores=new.csv", "data.path=new.npz", "out=out")
    seen, new = (Comparisons.load(f"{name}.csv", distance=True) for name in ("seen", "new"))
    expected = fit(Samples.load("seen.npz"), "bn_discrete", scores=seen).rescore(new, strangers).scores[0]
    np.testing.assert_allclose(np.load("out/scores.npy"), expected, atol=1e-5)
    assert np.corrcoef(expected.ravel(), fitted("bn_discrete").score(strangers, strangers).ravel())[0, 1] > 0.99
    np.testing.assert_allclose(
        Comparisons.load("out/scores.csv").scores[0], np.load("out/scores.npy").ravel(), atol=1e-5
    )
    Path("trials.csv").write_text(f"probe,gallery\n{strangers.names[7]},{strangers.names[3]}\n")
    qfr("score", "checkpoint=box/model.pt", "scores=new.csv", "data.path=new.npz", "trials=trials.csv", "out=out")
    assert [float(row["score"]) for row in table("out/scores.csv")] == pytest.approx([float(expected[7, 3])], abs=1e-4)


def test_two_processes_give_the_results_of_one(qfr, files, expected, faces, strangers):
    assert "shared among 2 processes as 15, 15" in torchrun("score", *files[:3])
    (written,) = Path("outputs").glob("**/*.npy")
    np.testing.assert_allclose(np.load(written), expected, atol=1e-4)
    qfr("score", *files, "top_k=3")
    assert "12 gallery entries, shared among 2 processes as 6, 6" in torchrun(
        "score", *files[:3], "top_k=3", "out=shared"
    )
    assert [row["gallery"] for row in table("shared/matches.csv")] == [
        row["gallery"] for row in table("out/matches.csv")
    ]
    assert torchrun("train", "data.path=faces.npz", "options.steps=40", "out=ddp").count("fewer errors") == 1
    alone, together = fit(Samples.load("faces.npz"), steps=40), Verifier.load("ddp/model.pt")
    torch.testing.assert_close(
        together.score(strangers, strangers), alone.score(strangers, strangers), atol=0.02, rtol=0
    )


def test_a_model_saved_in_float64_writes_float32_scores_and_vectors(qfr, files, expected, fitted):
    fitted("bilinear").double().save("model.pt")
    qfr("score", *files)
    np.testing.assert_allclose(np.load("out/scores.npy"), expected, atol=1e-3)
    qfr("export", "checkpoint=model.pt", "data.path=probes.npz", "out=out")
    assert np.load("out/probes.npy").dtype == np.float32
