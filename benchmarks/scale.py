"""Time and memory on very large jobs, through the command line."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, faces, model, process, qfr, seconds
from qfr_torch import fit

IMAGES = 44_730
"""These have just over a billion unordered pairs."""


def rows(folder: Path) -> Iterator[Row]:
    def saved(count: int) -> str:
        faces(count, 1).save(folder / "faces.npz")
        return f"data.path={folder / 'faces.npz'}"

    model().save(folder / "model.pt")
    checkpoint, out = f"checkpoint={folder / 'model.pt'}", f"out={folder / 'out'}"
    counted, counting_peak = qfr("evaluate", checkpoint, saved(IMAGES), out, repeats=2)
    square = saved(round(IMAGES / 2**0.5))
    scored, scoring_peak = qfr("score", checkpoint, square, out, repeats=2)
    yield Row("`qfr evaluate`, a billion pairs", counted, "`qfr score`, as many", scored, must=0.5)
    yield Row("its peak memory", counting_peak, "the limit", 3, must=1, cost=True, unit="GB")
    yield Row("`qfr score`'s peak memory", scoring_peak, "its result", 4, cost=True, unit="GB")

    torchrun = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
        "-m",
        "qfr_torch",
    )
    shared = process(*torchrun, "score", checkpoint, square, "device=cpu", f"out={folder / 'shared'}")[0]
    alone, together = (np.load(folder / name / "scores.npy", mmap_mode="r")[::97] for name in ("out", "shared"))
    np.testing.assert_allclose(together, alone, atol=1e-4)
    yield Row("`qfr score` in two processes of one thread", shared, "one process", scored)

    small, (large, peak) = qfr("train", saved(10_000), out)[0], qfr("train", saved(100_000), out)
    yield Row("`qfr train`, 100,000 images", large, "10,000 images", small, must=12, cost=True)
    yield Row("its peak memory", peak, "the limit", 4, must=1, cost=True, unit="GB")
    huge, peak = qfr("train", saved(1_000_000), out)
    yield Row("`qfr train`, 1,000,000 images", huge, "100,000 images", large, cost=True)
    yield Row("its peak memory", peak, "the limit", 4, must=1, cost=True, unit="GB")

    narrow, wide = (seconds(partial(fit, faces(8000, 1, size=size)), 1) for size in (512, 4096))
    yield Row("`fit`, 8,000 images of 4,096 dimensions", wide, "of 512", narrow, must=8, cost=True)
