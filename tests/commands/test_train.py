import json
import re
from pathlib import Path

import torch

from qfr_torch import Verifier
from qfr_torch.vision.synthetic import synthetic_faces
from tests.commands.conftest import events


def test_train_without_data_says_so_gains_and_logs(qfr):
    printed = qfr("train", "out=run", "fmr=1e-2")
    assert "synthetic" in printed
    assert "fewer errors than raw" in printed
    figures = json.loads(Path("run/metrics.json").read_text())["methods"]
    assert figures["bilinear"]["eer"] < figures["raw"]["eer"] / 2
    assert Verifier.load("run/model.pt").method.backend.options["fmr"] == 0.01
    curves = events("run/tensorboard")
    for name in ("loss", "validation_eer"):
        first, *_, last = curves.Scalars(f"bilinear/networks/{name}")
        assert last.value < first.value
    assert (
        "hparams"
        in events("run/tensorboard/bilinear").summary_metadata["_hparams_/session_start_info"].plugin_data.plugin_name
    )


def test_training_again_keeps_the_older_model(qfr, files):
    qfr("train", "data.path=faces.npz", "method=bn_em", "options.states=2", "out=run")
    first = Path("run/model.pt").read_bytes()
    assert "model.1.pt" in qfr("train", "data.path=faces.npz", "method=plda", "out=run")
    assert Path("run/model.1.pt").read_bytes() == first
    assert Verifier.load("run/model.1.pt").backend.states == 2


def test_multirun_gives_each_job_its_folder(qfr, files):
    qfr("train", "--multirun", "data.path=faces.npz", "method=raw,plda", "out=sweep")
    assert [Verifier.load(f"sweep/{job}/model.pt").method.name for job in (0, 1)] == ["raw", "plda"]


def test_adapt_writes_a_model_for_the_new_camera(qfr, files):
    faces = synthetic_faces(people=120, images=2, seed=2)
    features = faces.features + 4 * faces.features.std(0)
    shifted = faces.replace(embeddings=faces.embeddings + torch.linspace(-1, 1, 64) / 2, features=features)
    shifted.save("camera.npz")
    assert "without labels" in qfr("adapt", "checkpoint=model.pt", "data.path=camera.npz", "labelled=false", "out=out")
    assert Verifier.load("model.pt").trust(shifted).mean() < 0.5 < Verifier.load("out/model.pt").trust(shifted).mean()


def test_a_sweep_needs_no_out(python, tmp_path):
    assert python("-m", "qfr_torch", "train", "--multirun", "method=raw,plda").stderr == ""
    assert sorted(path.parent.name for path in tmp_path.glob("outputs/train/*/*/model.pt")) == ["0", "1"]


def test_a_rate_that_is_refused_comes_with_one_that_is_accepted(qfr, files):
    refusal = qfr("train", "data.path=faces.npz", "fmr=1e-6", "options.steps=5", "out=run", fails=True)
    assert not Path("run/model.pt").exists()
    advised = re.search(r"a rate of (\S+) or more", refusal)[1]
    assert f"FMR of {100 * float(advised):g}% is" in qfr(
        "train", "data.path=faces.npz", f"fmr={advised}", "options.steps=5", "out=run"
    )


def test_a_model_claims_no_gain_on_its_own_training_images(qfr, files, faces, strangers):
    strangers.save("strangers.npz")
    faces[::-1].replace(names=None).save("renamed.npz")
    printed = qfr("evaluate", "checkpoint=model.pt", "data.path=renamed.npz", "out=out")
    assert "was trained on these images" in printed
    assert "fewer errors" not in printed + Path("out/report.html").read_text()
    assert "gain" not in json.loads(Path("out/metrics.json").read_text())["methods"]["bilinear"]
    assert "trained on these" not in qfr("evaluate", "checkpoint=model.pt", "data.path=strangers.npz", "out=out")
