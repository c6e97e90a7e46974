import csv
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from qfr_torch.io.writing import write_table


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


def torchrun(*arguments):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    return subprocess.check_output([sys.executable, *launch, "-m", "qfr_torch", *arguments, "device=cpu"], text=True)
