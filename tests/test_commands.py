"""The command line, as a user drives it."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from qfr_torch import Comparisons, Samples, Verifier, fit, metrics
from qfr_torch.commands.help import COMMANDS
from qfr_torch.data.writing import write_table


@pytest.fixture
def files(qfr, faces, strangers, fitted):
    """The working folder, with samples and a model in it."""
    faces.save("faces.npz")
    strangers[1::2].save("probes.npz")
    strangers[::5].save("gallery.npz")
    fitted("bilinear").save("model.pt")
    return "checkpoint=model.pt", "probes=probes.npz", "gallery=gallery.npz", "out=out"


@pytest.fixture
def expected(fitted, strangers):
    return fitted("bilinear").score(strangers[1::2], strangers[::5]).numpy()


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_matrix(path, samples, scores):
    write_table(path, {"image": samples.names} | dict(zip(samples.names, scores.T, strict=True)))


def events(folder):
    return EventAccumulator(str(folder)).Reload()


def test_help_explains_every_command_without_importing_torch(tmp_path):
    code = f"""
import sys
from qfr_torch.cli import main
for sys.argv in [["qfr", "--help"], *(["qfr", command, "--help"] for command in {COMMANDS})]:
    main()
assert "torch" not in sys.modules
"""
    text = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert all(f"example: qfr {command} " in text for command in COMMANDS)
    assert text.count("\n  out=") == len(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_cfg_job_shows_the_config_and_writes_nothing(qfr, command):
    assert "seed: 7" in qfr(command, "seed=7", "--cfg", "job")
    assert not list(Path().iterdir())


def test_train_without_data_says_so_gains_and_logs(qfr):
    printed = qfr("train", "out=run", "fmr=1e-2")
    assert "synthetic" in printed
    assert "fewer errors than raw" in printed
    figures = json.loads(Path("run/metrics.json").read_text())["methods"]
    assert figures["bilinear"]["eer"] < figures["raw"]["eer"] / 2
    assert Verifier.load("run/model.pt").method.backend["fmr"] == 0.01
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


def test_a_failed_write_leaves_no_file(qfr, files, monkeypatch):
    def fill_the_disk(_, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_the_disk)
    assert "No space left" in qfr("train", "data.path=faces.npz", "method=raw", "out=run", fails=True)
    assert [path.name for path in Path("run").iterdir()] == ["tensorboard"]


def test_multirun_gives_each_job_its_folder(qfr, files):
    qfr("train", "--multirun", "data.path=faces.npz", "method=raw,plda", "out=sweep")
    assert [Verifier.load(f"sweep/{job}/model.pt").method.name for job in (0, 1)] == ["raw", "plda"]


@pytest.mark.parametrize(
    "name", ["a b, c", "[x]", "k=v (é) #1", 'it\'s "so"', "${HOME}", "back\\slash", "2024", "null.d"]
)
def test_any_path_is_taken_as_it_is(qfr, files, name):
    shutil.copy("faces.npz", f"{name}.npz")
    qfr("train", f"data.path={name}.npz", "method=raw", f"out={name}")
    qfr("export", f"checkpoint={name}/model.pt", f"data.path={name}.npz", f"out={name}")
    assert len(np.load(Path(name) / "probes.npy")) == 192


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train metod=raw", "did you mean 'method'"),
        ("train data.pth=x", "did you mean 'data.path'"),
        ("train method=bn_discret", "did you mean 'bn_discrete'"),
        ("evaluate methods=[raw,pdla]", "did you mean 'plda'"),
        ("evaluate protocol=fold data.path=faces.npz", "did you mean 'folds'"),
        ("train method=bn_em options.state=3", "did you mean 'states'"),
        ("train method=bn_em options.states=many", "cannot be 'many'"),
        ("train method=bn_em options.states=2.5", "cannot be 2.5"),
        ("train method=bn_em fit=mle data.path=faces.npz", "no closed form"),
        ("train faces.npz", "name=value"),
        ("train data.path=absent.npz", "absent.npz"),
        ("train fmr=2", "between 0 and 1"),
        ("train seed=x", "whole number"),
        ("train out=faces.npz", "is a file"),
        ("train data.path=faces.npz method=raw fmr=1e-6", "needs 3,000,000 impostor pairs"),
        ("evaluate data.path=faces.npz methods=[plda] protocol=all", "fits nothing"),
        ("evaluate data.path=faces.npz methods=[raw] report.by=camra", "unknown column"),
        ("score probes=probes.npz", "needs checkpoint="),
        ("score checkpoint=faces.npz", "damaged"),
        ("score checkpoint=model.pt data.path=faces.npz top_k=0", "at least one"),
        ("score checkpoint=model.pt data.path=faces.npz top_k=1 fpir=1e-3", "among 192 entries"),
        ("verify checkpoint=model.pt probe=probes.npz gallery=gallery.npz", "holds 30 images"),
    ],
)
def test_a_mistake_is_one_line(qfr, files, arguments, message):
    assert message in qfr(*arguments.split(), fails=True)
    assert not list(Path().glob("outputs/**/model.pt"))


def test_a_command_refuses_a_method_that_cannot_serve_it(qfr, files, fitted):
    fitted("asnorm").save("model.pt")
    assert "no notion of quality" in qfr("quality", "checkpoint=model.pt", "data.path=faces.npz", fails=True)
    assert "no inner product" in qfr("export", "checkpoint=model.pt", "data.path=faces.npz", fails=True)


@pytest.mark.parametrize("shape", [None, (7, 5)])
def test_score_writes_every_pair_in_input_order(qfr, files, expected, monkeypatch, shape):
    monkeypatch.setattr(Verifier, "tile_shape", shape)
    assert "unlike the training data" in qfr("score", *files)
    scores = np.load("out/scores.npy")
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_no_input_is_replaced_by_a_result(qfr, files, strangers):
    Path("out").mkdir()
    np.save("out/gallery.npy", strangers.embeddings)
    fit(Samples(strangers.embeddings, subjects=strangers.subjects), "raw").save("model.pt")
    assert "would replace it" in qfr(
        "export", "checkpoint=model.pt", "data.path=out/gallery.npy", "out=out", fails=True
    )
    assert np.array_equal(np.load("out/gallery.npy"), strangers.embeddings)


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
    assert [row["match"] == "true" for row in rows] == (np.sort(expected)[:, :-3:-1].ravel() >= threshold).tolist()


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
    assert np.corrcoef(expected.ravel(), fitted("bn_discrete").score(strangers, strangers).ravel())[0, 1] > 0.999
    np.testing.assert_allclose(
        Comparisons.load("out/scores.csv").scores[0], np.load("out/scores.npy").ravel(), atol=1e-5
    )
    Path("trials.csv").write_text(f"probe,gallery\n{strangers.names[7]},{strangers.names[3]}\n")
    qfr("score", "checkpoint=box/model.pt", "scores=new.csv", "data.path=new.npz", "trials=trials.csv", "out=out")
    assert [float(row["score"]) for row in table("out/scores.csv")] == pytest.approx(
        [np.load("out/scores.npy")[7, 3]], abs=1e-4
    )


@pytest.mark.filterwarnings("ignore:no face")
def test_quality_keeps_names_as_text_and_lists_failures(qfr, files, fitted, strangers):
    names = ["=1+1", "blank", *strangers.names[2:]]
    strangers.replace(names=names, embeddings=strangers.embeddings.index_fill(0, torch.tensor(1), 0)).save("odd.npz")
    qfr("quality", "checkpoint=model.pt", "data.path=odd.npz", "out=out")
    rows = table("out/quality.csv")
    assert list(rows[0])[:3] == ["name", "quality", "pulled_down_by"]
    assert (rows[0]["name"], rows[1]["quality"]) == ("'=1+1", "")
    np.testing.assert_allclose(
        [float(row["quality"]) for row in rows[2:]], fitted("bilinear").quality(strangers)[2:], atol=1e-5
    )
    assert all(float(row[f"effect_of_{row['pulled_down_by']}"]) < 0 for row in rows[2:])
    assert [row["name"] for row in table("out/failures.csv")] == ["blank"]
    qfr("quality", "checkpoint=model.pt", "data.path=faces.npz", "out=out")
    assert not Path("out/failures.csv").exists()


def test_verify_decides_at_the_threshold(qfr, files, fitted, strangers):
    for row in (0, 1, 7):
        strangers[row].save(f"{row}.npz")
    verdicts = [qfr("verify", "checkpoint=model.pt", "probe=0.npz", f"gallery={row}.npz", "fmr=0.01") for row in (1, 7)]
    assert [text.splitlines()[0].split(None, 1)[1] for text in verdicts] == ["match", "no match"]
    verifier = fitted("bilinear")
    for figure in (
        verifier.score_pairs(strangers[0], strangers[1]),
        verifier.threshold(0.01),
        verifier.quality(strangers[1]),
    ):
        assert f"{float(figure):.4f}" in verdicts[0]


def test_adapt_writes_a_model_for_the_new_camera(qfr, files, faces):
    shifted = faces.replace(embeddings=faces.embeddings + 2 * torch.linspace(-1, 1, 64), features=faces.features + 3)
    shifted.save("camera.npz")
    assert "without labels" in qfr("adapt", "checkpoint=model.pt", "data.path=camera.npz", "labelled=false", "out=out")
    assert Verifier.load("model.pt").trust(shifted).mean() < 0.5 < Verifier.load("out/model.pt").trust(shifted).mean()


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


def test_two_processes_give_the_results_of_one(qfr, files, expected, faces, strangers):
    def torchrun(*arguments):
        command = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr=127.0.0.1",
            "--nproc-per-node=2",
        ]
        return subprocess.check_output([*command, "-m", "qfr_torch", *arguments, "device=cpu"], text=True)

    assert "shared among 2 processes as 15, 15" in torchrun("score", *files[:3])
    (written,) = Path("outputs").glob("**/*.*")
    np.testing.assert_allclose(np.load(written), expected, atol=1e-4)
    qfr("score", *files, "top_k=3")
    torchrun("score", *files[:3], "top_k=3", "out=shared")
    assert [row["gallery"] for row in table("shared/matches.csv")] == [
        row["gallery"] for row in table("out/matches.csv")
    ]
    assert torchrun("train", "data.path=faces.npz", "options.steps=40", "out=ddp").count("fewer errors") == 1
    alone, together = fit(Samples.load("faces.npz"), steps=40), Verifier.load("ddp/model.pt")
    torch.testing.assert_close(
        together.score(strangers, strangers), alone.score(strangers, strangers), atol=0.02, rtol=0
    )
