import json
import resource
from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import Samples, fit
from qfr_torch.commands.output_folder import OutputFolder


def test_a_failed_write_leaves_no_file(qfr, files, monkeypatch):
    def fill_the_disk(_, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_the_disk)
    assert "No space left" in qfr("train", "data.path=faces.npz", "method=raw", "out=run", fails=True)
    assert sorted(path.name for path in Path("run").iterdir()) == [".qfr_results", "tensorboard"]


def test_no_input_is_replaced_by_a_result(qfr, files, strangers):
    Path("out").mkdir()
    np.save("out/gallery.npy", strangers.embeddings)
    fit(Samples(strangers.embeddings, subjects=strangers.subjects), "raw").save("model.pt")
    assert "would replace it" in qfr(
        "export", "checkpoint=model.pt", "data.path=out/gallery.npy", "out=out", fails=True
    )
    assert np.array_equal(np.load("out/gallery.npy"), strangers.embeddings)


def test_embed_keeps_its_finished_batches_until_its_result_is_in_place(tmp_path):
    out = OutputFolder(tmp_path, "embed", {})
    out.cache("batches").mkdir()
    with pytest.raises(ZeroDivisionError), out.transaction():
        out.draft("samples.npz").write_bytes(bytes(1 // 0))
    assert visible(tmp_path) == ["batches"]
    with out.transaction():
        out.draft("samples.npz").touch()
    assert visible(tmp_path) == ["samples.npz"]


def visible(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != ".qfr_results")


@pytest.mark.parametrize("limit", [2_000, 100_000], ids=["while logging", "while saving"])
def test_a_full_disk_is_one_line_and_keeps_the_earlier_model(python, qfr, files, limit):
    """A limit on the size of files makes a write fail as a full disk does."""
    qfr("train", "data.path=faces.npz", "method=raw", "out=run")
    before = {name: Path("run", name).read_bytes() for name in ("model.pt", "metrics.json")}
    wide = np.random.default_rng(0).normal(size=(192, 200)) + np.random.default_rng(1).normal(size=(32, 200)).repeat(
        6, 0
    )
    Samples(wide, subjects=np.arange(192) // 6).save("wide.npz")
    arguments = "-B", "-m", "qfr_torch", "train", "data.path=wide.npz", "options.steps=100", "out=run"
    ran = python(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    (line,) = ran.stderr.splitlines()
    assert (ran.returncode, "File too large" in line) == (1, True)
    assert {name: Path("run", name).read_bytes() for name in before} == before
    assert visible("run") == ["metrics.json", "model.pt", "qfr_config.yaml", "tensorboard"]


def test_the_next_run_removes_what_a_killed_one_left_but_not_what_a_living_one_is_writing(python, qfr, files):
    python(f"""
        import os, signal, sys
        from qfr_torch import Verifier
        from qfr_torch.cli import main
        Verifier.stream = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        sys.argv = ["qfr", "score", *{files}]
        main()
    """)
    assert [name.startswith("qfr_unfinished") for name in visible("out")] == [True]
    living = OutputFolder(Path("out"), "export", {})
    with living.transaction():
        living.draft("names.csv").write_text("name")
        qfr("score", *files)
    assert visible("out") == ["names.csv", "scores.npy"]


def test_a_rerun_removes_its_own_earlier_results_and_no_others(qfr, files):
    qfr("score", *files)
    qfr("quality", "checkpoint=model.pt", "data.path=probes.npz", "out=out")
    Path("out/scores.csv").write_text("the user's own")
    qfr("score", *files, "top_k=2")
    assert visible("out") == ["matches.csv", "quality.csv", "scores.csv"]
    Path("out/matches.csv").write_text("edited by the user")
    qfr("score", *files)
    assert visible("out") == ["matches.csv", "quality.csv", "scores.csv", "scores.npy"]


def test_a_rerun_of_evaluate_leaves_no_stale_figure_or_curve(qfr, files):
    qfr("evaluate", "data.path=faces.npz", "methods=[plda]", "out=out")
    assert "calibration.png" in visible("out/figures")
    qfr("evaluate", "data.path=faces.npz", "methods=[raw]", "out=out")
    assert "calibration.png" not in visible("out/figures")
    assert sorted(path.parent.name for path in Path("out/tensorboard").rglob("events.*")) == ["raw", "tensorboard"]


@pytest.mark.parametrize("recorded", [True, False])
def test_evaluating_into_a_models_folder_keeps_the_models_figures(qfr, files, recorded):
    qfr("train", "data.path=faces.npz", "method=plda", "out=run")
    if not recorded:
        Path("run/.qfr_results").unlink()
    before = Path("run/metrics.json").read_bytes()
    for _ in range(2):
        assert "evaluate_metrics.json" in qfr("evaluate", "checkpoint=run/model.pt", "data.path=probes.npz", "out=run")
    assert Path("run/metrics.json").read_bytes() == before
    assert json.loads(Path("run/evaluate_metrics.json").read_text())["protocol"] == "all"
    qfr("train", "data.path=faces.npz", "method=raw", "out=run")
    assert Path("run/metrics.1.json").read_bytes() == before
