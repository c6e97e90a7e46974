from pathlib import Path

import numpy as np
import pytest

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
def test_groups_share_one_threshold(evaluate, files, fitted, strangers, column):
    extra = {"site": np.where(np.arange(60) < 25, "a", "b"), "camera": np.where(np.arange(60) % 5 < 2, "a", "b")}
    strangers.replace(extra=extra).save("grouped.npz")
    figures = evaluate(
        "checkpoint=model.pt", "data.path=grouped.npz", f"report.by={column}", "fmr=0.01", "quality=[contrast]"
    )
    verifier, inside = fitted("bilinear"), extra[column] == "a"
    accepted = verifier.score(strangers, strangers).numpy() >= verifier.threshold(0.01)
    pairs = np.triu((inside[:, None] & inside) if column == "site" else (inside[:, None] | inside), 1)
    same, group = strangers.subjects[:, None] == strangers.subjects, figures["bilinear"]["groups"]["a"]
    assert (group["fmr"], group["fnmr"]) == pytest.approx(
        (accepted[pairs & ~same].mean(), 1 - accepted[pairs & same].mean())
    )
    assert list(figures["bilinear"]["discard"]) == ["bilinear", "norm", "contrast"]


def test_the_papers_figures_reach_tensorboard(evaluate, files):
    evaluate("data.path=faces.npz", "methods=[raw,bn_em,gated]", "training_people=[8,16]")
    logged = events("evaluated/tensorboard")
    drawn = {"roc", "det", "quality_by_type", "quality_levels", "expert_failures", "training_people"}
    assert {f"figures/{name}" for name in drawn} <= set(logged.Tags()["images"])
    assert drawn <= {path.stem for path in Path("evaluated/figures").glob("*.pdf")}
    climb = [event.value for event in logged.Scalars("bn_em/fold_0/log_likelihood")]
    assert climb == sorted(climb) != climb[:1]
