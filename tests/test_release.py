"""The package as it is installed, and the manual as it is read."""

import re
import shlex
import shutil
import site
import subprocess
import sys
import venv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from qfr_torch.io.writing import write_table
from qfr_torch.vision import embedders
from qfr_torch.vision.hub import SFACE, YUNET, HubModel, sha256
from qfr_torch.vision.synthetic import invent_people, photograph

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "outputs", "*.egg-info"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", f"--wheel-dir={tmp_path}", source], check=True)
    shutil.rmtree(source)
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run([*pip, f"--python={python}", "install", "--no-deps", *tmp_path.glob("*.whl")], check=True)
    # The dependencies are lent as plain folders, whose own path files, and so any editable install, are not read.
    (packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    modules = [
        {file.relative_to(top) for file in top.glob("qfr_torch/**/*.py") if "conf" not in file.parts}
        for top in (ROOT, packages)
    ]
    assert modules[0] == modules[1]
    for command, result in ((["train"], "model.pt"), (["evaluate", "methods=[raw]"], "report.html")):
        ran = subprocess.run(
            [python.with_name("qfr"), *command, "out=run"], cwd=tmp_path, capture_output=True, text=True
        )
        assert (ran.returncode, ran.stderr) == (0, "")
        assert (tmp_path / "run" / result).exists()


@pytest.fixture
def users_files(qfr, faces, strangers, fitted, yunet, monkeypatch):
    """What the manual calls the user's own: photos, embeddings and scores. A small network stands in for SFace."""
    faces.replace(extra={"camera": np.arange(len(faces)) % 2}).save("faces.npz")
    faces.replace(subjects=None).save("new_camera.npz")
    faces.replace(embeddings=faces.embeddings[:, ::2]).save("other_network.npz")
    strangers[1::5].save("probes.npz")
    strangers[::5].save("gallery.npz")
    scores = fitted("raw").score(faces, faces)
    write_table("scores.csv", {"image": faces.names} | dict(zip(faces.names, scores.T, strict=True)))
    write_table(
        "images.csv",
        {"name": faces.names, "subject": faces.subjects}
        | dict(zip(faces.feature_names, faces.features.T, strict=True)),
    )
    generator = torch.Generator().manual_seed(0)
    drawn = photograph(invent_people(24, generator).repeat_interleave(6, dim=0), generator)
    for number, (image, points) in enumerate(zip(drawn.images.numpy(), drawn.landmarks, strict=True)):
        file = Path("photos", ["ann", "bob", *map(str, range(22))][number // 6], f"{number % 6 + 1}.jpg")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file)
        np.savetxt(file.with_suffix(".pos"), torch.view_as_real(points[:2]).view(1, 4))
    network = torch.nn.Sequential(torch.nn.AvgPool2d(16), torch.nn.Flatten()).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, 112, 112),), "network.onnx", verbose=False)
    monkeypatch.setattr(HubModel, "fetch", lambda self, *_: yunet if self is YUNET else Path("network.onnx"))
    monkeypatch.setattr(embedders, "SFACE", replace(SFACE, checksum=sha256(Path("network.onnx"))))


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/evaluation.md", "docs/deployment.md"])
@pytest.mark.filterwarnings("ignore:these labels")
def test_the_manuals_examples_run(qfr, users_files, page):
    namespace, count = {}, 0
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8")):
        if language == "python":
            exec(block, namespace)
        for command in re.findall(r"(?m)(?:^|&& )qfr (.*)", block) if language == "sh" else ():
            assert qfr(*shlex.split(command, comments=True))
            count += 1
    assert count >= 3


def test_the_manuals_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
