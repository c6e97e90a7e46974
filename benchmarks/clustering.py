"""Clustering a large library through the command line, beside the search that it starts from."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, faces, process, qfr
from qfr_torch import fit

_SEARCH = "import sys, qfr_torch as q; s = q.Samples.load(sys.argv[2]); q.Verifier.load(sys.argv[1]).search(s, s, 50)"


def rows(folder: Path) -> Iterator[Row]:
    model, library = folder / "model.pt", folder / "faces.npz"
    fit(faces(4000, seed=99, size=128)).save(model)
    faces(200_000, 1, size=128).save(library)
    grouped, peak = qfr("cluster", f"checkpoint={model}", f"data.path={library}", f"out={folder / 'out'}")
    yield Row(
        "`qfr cluster`'s peak memory, 200,000 images of 128 dimensions", peak, "the limit", 4, 1, cost=True, unit="GB"
    )
    searched = process("-c", _SEARCH, model, library)[0]
    yield Row("its time", grouped, "their top-50 search", searched, must=3, cost=True)
