import os
from pathlib import Path

import pytest
import torch


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the device-aware tests run: cpu or cuda")


def pytest_configure(config):
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        # Workers that each spin up a thread for every core are several times slower than one worker.
        threads = max(1, (os.cpu_count() or 1) // int(workers))
        torch.set_num_threads(threads)
        os.environ["OMP_NUM_THREADS"] = str(threads)


@pytest.fixture(scope="session")
def device(request):
    return torch.device(request.config.getoption("--device"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of research data, which is not part of the project."""
    folder = Path(os.environ.get("QFR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("QFR_REQUIRE_DATA") else pytest.skip)(f"no data in {folder}; set QFR_DATA")
    return folder
