"""Each command from start to finish, on a small and a large input, beside the time to import torch."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, faces, model, process, qfr

PEER = "`import torch`"


def rows(folder: Path) -> Iterator[Row]:
    checkpoint, out = f"checkpoint={folder / 'model.pt'}", f"out={folder / 'out'}"
    model().save(folder / "model.pt")
    for count in (1, 100, 20_000):
        faces(count, 1, images=2).save(folder / f"{count}.npz")
    one, small, large = (folder / f"{count}.npz" for count in (1, 100, 20_000))
    floor = process("-c", "import torch", repeats=5)[0]
    yield Row("`qfr --help`", process("-m", "qfr_torch", "--help", repeats=5)[0], PEER, floor, must=0.2, cost=True)
    ours = qfr("score", checkpoint, f"probes={small}", f"gallery={small}", out, repeats=5)[0]
    yield Row("`qfr score`, 100²", ours, PEER, floor, must=1.5, cost=True)
    yield Row(
        "`qfr verify`",
        qfr("verify", checkpoint, f"probe={one}", f"gallery={one}", repeats=2)[0],
        PEER,
        floor,
        cost=True,
    )
    yield Row("`qfr train`, synthetic faces", qfr("train", out)[0], PEER, floor, cost=True)
    for command in ("score top_k=10", "quality", "export", "evaluate", "adapt labelled=false"):
        for count, path in ((100, small), (20_000, large)):
            ours = qfr(*command.split(), checkpoint, f"data.path={path}", out)[0]
            yield Row(f"`qfr {command}`, {count:,} images", ours, PEER, floor, cost=True)
