"""Recognising a set of images again, without being able to recognise any one of them.

Each image adds +1 or −1 to one counter, both by a hash of its numbers, and some sixteen images share each counter. Two
sets' counters then correlate by the images that they share. That shows for some hundreds of images, or for the very
same set, but one person's photos are lost in the others' noise.
"""

import zlib

import numpy as np

from qfr_torch.data.samples import Samples

_IMAGES_A_COUNTER = 16
_FEWEST_COUNTERS = 8
_SURE = 4.0
"""In standard deviations: one unrelated set in 30,000 is taken for a shared one."""


def sketch(samples: Samples, counters: int | None = None) -> list[int]:
    """The counters of ``samples``: so many, or as many as suit their number."""
    counters = counters or max(_FEWEST_COUNTERS, len(samples) // _IMAGES_A_COUNTER)
    numbers = samples.features if samples.embeddings is None else samples.embeddings
    if numbers is None:
        rows = [
            name.encode() for name in np.char.add(samples.names, "" if samples.subjects is None else samples.subjects)
        ]
    else:
        rows = [
            row.tobytes() for row in numbers[~samples.failed.to(numbers.device), :32].cpu().bfloat16().float().numpy()
        ]
    # A CRC is linear in its input, so its bits are stirred.
    hashes = (
        np.unique(np.array([zlib.crc32(row) for row in rows], dtype=np.uint64)) * np.uint64(0x9E3779B97F4A7C15) >> 32
    )
    signs = 1 - 2 * (hashes >> 31).astype(np.int64)
    return np.bincount((hashes % 2**31 % counters).astype(np.int64), signs, counters).astype(int).tolist()


def shares_images(samples: Samples, counters: list[int]) -> bool:
    """Whether ``samples`` surely hold images of the set whose :func:`sketch` is ``counters``."""
    theirs, ours = np.array(counters, dtype=float), np.array(sketch(samples, len(counters)), dtype=float)
    noise = np.linalg.norm(theirs) * np.linalg.norm(ours) / len(counters) ** 0.5
    return bool(theirs.any() and (np.array_equal(theirs, ours) or theirs @ ours > _SURE * noise))
