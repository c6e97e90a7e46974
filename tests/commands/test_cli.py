"""The command line, as a user drives it."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qfr_torch.commands.help import COMMANDS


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train fmrr=1e-4", "did you mean 'fmr'"),
        ("train --multirun sed=1,2", "did you mean 'seed'"),
        ("train +fmrr=1e-4", "did you mean 'fmr'"),
        ("train method=plda matcher=gd", "is fixed"),
        ("embed data.path=. +embedder.meen=0.5", "unknown option of embedder=auto"),
        ("evaluate experiment=pakcs", "did you mean 'packs'"),
        ("score top_k=many", "top_k cannot be 'many'; it takes a whole number"),
        ("train seed=[1", "name=value"),
        ("train data.distance=true", "none is named"),
    ],
)
def test_a_mistake_is_one_line_in_a_real_process(python, tmp_path, arguments, message):
    ran = python("-m", "qfr_torch", *arguments.split())
    (line,) = ran.stderr.splitlines()
    assert (ran.returncode, line.startswith("qfr: error: "), message in line) == (1, True, True)
    assert not list(tmp_path.rglob("model.pt"))
