import json
from pathlib import Path

import pytest
import torch

from qfr_torch import Samples
from tests.commands.conftest import torchrun
from tests.io.test_photos import write
from tests.model.test_tiling import many


@pytest.mark.parametrize(
    "job",
    [("methods=[plda]", "data.path=faces.npz"), ("checkpoint=model.pt", "data.path=large.npz", "report.by=camera")],
)
def test_two_processes_evaluate_as_one_does(evaluate, files, strangers, job):
    rows = torch.arange(2500)
    many(strangers, 2500).replace(subjects=rows % 60 // 5, extra={"camera": rows % 2}).save("large.npz")
    torchrun("evaluate", *job, "out=shared")
    alone, shared = evaluate(*job), json.loads(Path("shared/metrics.json").read_text())["methods"]
    for name, figures in alone.items():
        assert shared[name].keys() == figures.keys()
        assert (shared[name]["impostor"], shared[name].get("groups")) == (figures["impostor"], figures.get("groups"))
        assert shared[name]["eer"] == pytest.approx(figures["eer"], abs=1e-6)
        assert shared[name]["identification"]["rank"] == figures["identification"]["rank"]


def test_two_processes_embed_half_each(qfr):
    write(Path("photos"), *(f"{number}.png" for number in range(9)), eyes=True)
    qfr("embed", "data.path=photos", "embedder=pixels", "out=alone")
    assert "2 processes as 4, 5" in torchrun("embed", "data.path=photos", "embedder=pixels", "out=shared")
    assert torch.equal(*(Samples.load(f"{name}/samples.npz").embeddings for name in ("alone", "shared")))
