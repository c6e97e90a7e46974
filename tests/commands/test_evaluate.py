import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import metrics
from tests.commands.conftest import events


def test_evaluate_pools_the_folds_that_train_and_score_give(qfr, evaluate, faces):
    faces = faces.replace(folds=np.arange(len(faces)) // 6 % 3)
    faces.save("faces.npz")
    genuine, impostor = [], []
    for fold in "012":
        test = faces[faces.folds == fold]
        faces[faces.folds != fold].save("rest.npz")
        test.save("fold.npz")
        qfr("train", "data.path=rest.npz", "method=bn_discrete", f"out={fold}")
        qfr("score", f"checkpoint={fold}/model.pt", "probes=fold.npz", "gallery=fold.npz", f"out={fold}")
        upper = np.triu_indices(len(test), 1)
        scores, same = np.load(f"{fold}/scores.npy")[upper], (test.subjects[:, None] == test.subjects)[upper]
        genuine += scores[same].tolist()
        impostor += scores[~same].tolist()
    figures = evaluate("data.path=faces.npz", "methods=[bn_discrete]")["bn_discrete"]
    assert (figures["eer"], figures["cllr"]) == pytest.approx(
        (metrics.eer(genuine, impostor), metrics.cllr(genuine, impostor)), abs=1e-5
    )
    assert figures["eer_interval"][0] < figures["eer"] < figures["eer_interval"][1]


@pytest.mark.parametrize("column", ["site", "camera"])
def test_groups_share_the_threshold_that_gives_the_whole_test_its_rate(evaluate, files, fitted, strangers, column):
    extra = {"site": np.where(np.arange(60) < 25, "a", "b"), "camera": np.where(np.arange(60) % 5 < 2, "a", "b")}
    strangers.replace(extra=extra).save("grouped.npz")
    figures = evaluate(
        "checkpoint=model.pt", "data.path=grouped.npz", f"report.by={column}", "fmr=0.01", "quality=[contrast]"
    )
    verifier, inside = fitted("bilinear"), extra[column] == "a"
    scores, same = verifier.score(strangers, strangers).numpy(), strangers.subjects[:, None] == strangers.subjects
    accepted = scores > metrics.threshold_at_fmr(scores[np.triu(~same)], 0.01) + 1e-5
    pairs = np.triu((inside[:, None] & inside) if column == "site" else (inside[:, None] | inside), 1)
    group = figures["bilinear"]["groups"]["a"]
    assert (group["fmr"], group["fnmr"]) == pytest.approx(
        (accepted[pairs & ~same].mean(), 1 - accepted[pairs & same].mean())
    )
    assert list(figures["bilinear"]["discard"]) == ["bilinear", "norm", "contrast"]


def test_the_papers_figures_reach_tensorboard(evaluate, files):
    evaluate("data.path=faces.npz", "methods=[raw,bn_em,gated]", "training_people=[8]", drawn=True)
    logged = events("evaluated/tensorboard")
    drawn = {"roc", "det", "quality_by_type", "quality_levels", "expert_failures", "training_people"}
    assert {f"figures/{name}" for name in drawn} <= set(logged.Tags()["images"])
    assert drawn <= {path.stem for path in Path("evaluated/figures").glob("*.pdf")}
    climb = [event.value for event in logged.Scalars("bn_em/fold_0/log_likelihood")]
    assert climb == sorted(climb) != climb[:1]


def test_the_figures_that_an_auditor_asks_for_are_the_literal_ones(evaluate, files, fitted, strangers):
    failing = strangers.replace(embeddings=strangers.embeddings.index_fill(0, torch.tensor(0), torch.nan))
    failing.save("failing.npz")
    figures = evaluate("checkpoint=model.pt", "data.path=failing.npz", "fmr=0.01")["bilinear"]
    first, second = np.triu_indices(60, 1)
    decisions = fitted("bilinear").verify(failing[first], failing[second], fmr=0.01)
    scores, same = decisions.scores.numpy(), failing.subjects[first] == failing.subjects[second]
    accepted, left_open = scores >= decisions.threshold, decisions.outcomes == "inconclusive"
    expected = {"far": accepted[~same].mean(), "frr": 1 - accepted[same].mean(), "no_score": np.isnan(scores).mean()}
    expected |= {"inconclusive_genuine": left_open[same].mean(), "inconclusive_impostor": left_open[~same].mean()}
    assert figures["all_pairs"] == pytest.approx({"threshold_from": "training", **expected})
    reached = figures["reached"]["0.01"]
    assert reached["fmr_interval"][0] <= reached["fmr"] < reached["fmr_interval"][1]
    worst = np.nanargmax(np.where(same, np.nan, scores))
    assert set(figures["worst_pairs"][6]["names"]) == {failing.names[first[worst]], failing.names[second[worst]]}
    test = json.loads(Path("evaluated/metrics.json").read_text())["test"]
    assert (test["people"], test["images"], test["failure_to_acquire_rate"]) == (12, 60, 1 / 60)
    assert test["sha256"]["checkpoint"] == hashlib.sha256(Path("model.pt").read_bytes()).hexdigest()
    logged = events("evaluated/tensorboard/bilinear").Scalars("held_out/fmr_reached")
    assert logged[0].value == pytest.approx(reached["fmr"])


def test_distances_get_their_threshold_on_their_own_scale(qfr):
    Path("genuine").write_text("1\n2\n5\n"), Path("impostor").write_text("3\n7\n9\n")
    printed = qfr("evaluate", "data.genuine=genuine", "data.impostor=impostor", "data.distance=true", "out=out")
    assert json.loads(Path("out/metrics.json").read_text())["methods"]["raw"]["eer_threshold"] == 4
    assert re.search(r"33\.33%.*at or below +4\n", printed, re.S)
