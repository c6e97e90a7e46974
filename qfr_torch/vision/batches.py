"""Many photos at once: each core takes a batch at a time, from decoding to embedding."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import torch

from qfr_torch.base.progress import progress
from qfr_torch.data.samples import Samples
from qfr_torch.vision.faces import Face
from qfr_torch.vision.pipeline import Photo, Pipeline

BATCH, BATCH_ON_A_GPU = 16, 256
_ONE_AT_A_TIME = threading.Lock()
"""A run fills the cores, and changes the number of threads that torch gives to a new one."""
Compute = Callable[[], Samples]
Cache = Callable[[Sequence[Photo], Compute], Samples]
"""Gives the samples of a batch that it holds, or else computes and keeps them."""


class Run:
    """One pass of a ``pipeline`` over ``photos``, in a ``pool`` of threads."""

    def __init__(self, pipeline: Pipeline, photos: Sequence[Photo], pool: ThreadPoolExecutor) -> None:
        self.pipeline, self.photos, self.pool = pipeline, photos, pool
        self.points = pipeline.points_of(photos)
        self._ahead: dict[int, list[Face]] = {}

    def look_ahead(self, rows: Sequence[int]) -> list[Face]:
        """The main face of the photos ``rows``, which is kept until their turn comes."""
        new = [row for row in rows if row not in self._ahead]
        self._ahead |= zip(new, self.pool.map(self._acquire, new), strict=True)
        return [self._ahead[row][0] for row in rows]

    def samples(self, rows: range, cache: Cache = lambda _, compute: compute()) -> Samples:
        """What the photos ``rows`` show. For a GPU the cores only decode and detect, while two large batches take
        turns."""
        on_cpu = torch.device(self.pipeline.photos.device).type == "cpu"
        size = min(BATCH, -(-len(rows) // torch.get_num_threads())) if on_cpu else BATCH_ON_A_GPU

        def work(batch: range) -> Samples:
            def compute() -> Samples:
                faces = map(self._acquire, batch) if on_cpu else self.pool.map(self._acquire, batch)
                return self.pipeline.describe(list(faces), self.points)

            return cache([self.photos[row] for row in batch], compute)

        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
        with nullcontext(self.pool) if on_cpu else _threads(2) as pool:
            return Samples.concatenate(
                list(progress(pool.map(work, batches), f"photos, in batches of {size}", len(batches)))
            )

    def _acquire(self, row: int) -> list[Face]:
        return self._ahead.get(row) or self.pipeline.acquire(self.photos[row])


@contextmanager
def workers() -> Iterator[ThreadPoolExecutor]:
    """As many threads as torch would use, in each of which it uses one: else they would wait on each other."""
    with _ONE_AT_A_TIME:
        count = torch.get_num_threads()
        try:
            with _threads(count) as pool:
                yield pool
        finally:
            torch.set_num_threads(count)


def evenly(count: int, most: int) -> range:
    """At most so many of ``count`` rows, evenly spaced."""
    return range(0, count, -(-count // most))


@contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
