"""Timing, the rows of the table, and data of a realistic size."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch

from qfr_torch import Samples, Verifier, fit

DIMENSION, FEATURES = 512, 15
HEADER = ["| job | ours | peer | its figure | ratio | must | aim |", "|---|--:|---|--:|--:|--:|--:|"]


@dataclass(frozen=True)
class Row:
    """Our seconds, or gigabytes, beside a peer's.

    The ratio is how many times faster we are, and its targets are floors. For a ``cost`` it is how many times more we
    take, and they are ceilings.
    """

    job: str
    ours: float
    peer: str
    theirs: float
    must: float | None = None
    aim: float | None = None
    cost: bool = False
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.cost else self.theirs / self.ours

    def reaches(self, target: float | None) -> bool:
        return target is None or (self.ratio <= target if self.cost else self.ratio >= target)

    @property
    def met(self) -> bool:
        return self.reaches(self.must)

    def __str__(self) -> str:
        return f"| {' | '.join(self.cells())} |"

    @property
    def for_the_manual(self) -> str:
        """The line without its targets."""
        job, ours, *peer = self.cells()[:5]
        return f"| {' | '.join([job, ours, *(peer if self.peer != 'the limit' else [''] * 3)])} |"

    def cells(self) -> tuple[str, ...]:
        def amount(value: float) -> str:
            return f"{1000 * value:.3g} ms" if self.unit == "s" and value < 0.1 else f"{value:.3g} {self.unit}"

        def verdict(target: float | None) -> str:
            sign = "≤" if self.cost else "≥"
            return "" if target is None else f"{sign} {target:g} {'met' if self.reaches(target) else '**missed**'}"

        ratio = f"{self.ratio:.3g}" if self.ratio < 1000 else f"{self.ratio:,.0f}"
        ratio += "× the cost" if self.cost else "× the speed"
        return (
            self.job,
            amount(self.ours),
            self.peer,
            amount(self.theirs),
            ratio,
            verdict(self.must),
            verdict(self.aim),
        )


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The best of ``repeats`` runs after a first, which pays for any compiling."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    # OpenBLAS's threads spin for a moment after a product, and would take the cores from whatever is timed next.
    time.sleep(0.3)
    return min(times[1:])


def process(*arguments: object, repeats: int = 1) -> tuple[float, float]:
    """The best seconds, and the peak gigabytes, of a new Python with ``arguments``."""
    # A child starts with its parent's peak, so a small Python stands between this large one and the command.
    meter = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)"
    )
    command = [sys.executable, "-c", meter, sys.executable, *map(str, arguments)]
    elapsed, peak = min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(repeats))
    return elapsed, peak


def qfr(*arguments: object, repeats: int = 1) -> tuple[float, float]:
    """:func:`process` for a ``qfr`` command on the CPU."""
    return process("-m", "qfr_torch", *arguments, "device=cpu", repeats=repeats)


def faces(count: int, seed: int = 0, images: int = 10, size: int = DIMENSION) -> Samples:
    """Embeddings whose noise, and so whose norm and errors, depend on their features. The raw EER is about 2%."""
    generator, people = np.random.default_rng(seed), np.arange(count) // images
    features = generator.standard_normal((count, FEATURES), np.float32)
    noise = np.exp(0.5 + 0.35 * features[:, :1] - 0.25 * features[:, 1:2])
    embeddings = generator.standard_normal((count, size), np.float32)
    embeddings *= noise * (size / DIMENSION) ** 0.25
    embeddings += generator.standard_normal((people[-1] + 1, size), np.float32)[people]
    embeddings *= np.linspace(1.3, 0.5, size, dtype=np.float32) / noise**1.3
    appearance = features[:, :4].reshape(-1, 2, 2)
    return Samples(embeddings, features=features, appearance=appearance, subjects=people)


@cache
def model(method: str = "bilinear") -> Verifier:
    """``method``, fitted on 4,000 :func:`faces` of other people than any that are scored."""
    return fit(faces(4000, seed=99), method)


def bare_product(first: torch.Tensor, second: torch.Tensor) -> float:
    """The seconds of the faster of NumPy's and torch's float32 products."""
    return min(seconds(lambda: first.numpy() @ second.numpy().T), seconds(lambda: first @ second.T, repeats=1))


def hardware() -> str:
    """What the figures were measured on."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    extensions = [
        name for name in ("avx2", "avx512_f", "avx512_bf16", "amx_bf16") if torch.cpu.get_capabilities().get(name)
    ]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return (
        f"{named[1] if named else platform.machine()} ({', '.join(extensions)}), {os.cpu_count()} cores, {gpu}; "
        f"Python {platform.python_version()}, torch {torch.__version__.partition('+')[0]}, NumPy {np.__version__}."
    )
