"""``clusters.html``: one self-contained page with each cluster's faces."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from qfr_torch.data.samples import Samples
from qfr_torch.report.inline import thumbnail, write_page

_MOST_OF_ONE, _MOST_FACES, _SIDE = 40, 5000, 96
"""So many faces of this size make a page of about 20 MB."""


def write_clusters(samples: Samples, numbers: np.ndarray, people: np.ndarray, page: Path) -> None:
    """Shows an even sample of each cluster, largest first; then those seen once, and those that were not placed.

    ``people`` (N,) are the names of the faces' clusters, or empty.
    """
    sizes, order = np.bincount(numbers[numbers >= 0]), np.argsort(numbers, kind="stable")
    unplaced, *clusters = np.split(order, np.searchsorted(numbers[order], np.arange(len(sizes))))
    groups = [
        (f"Cluster {number}: {people[rows[0]]}".removesuffix(": "), rows, _MOST_OF_ONE)
        for number, rows in enumerate(clusters)
        if len(rows) > 1
    ]
    groups += [("Seen once", order[len(unplaced) :][np.repeat(sizes, sizes) == 1], 10 * _MOST_OF_ONE)]
    groups += [("No telling", unplaced[~samples.failed.numpy()[unplaced]], _MOST_OF_ONE)]
    boxes, sections, room = samples.extra.get("box"), [], _MOST_FACES

    def face(row: int) -> str | None:
        return thumbnail(str(samples.extra["path"][row]), _SIDE, None if boxes is None else boxes[row])

    with ThreadPoolExecutor() as pool:
        for title, rows, most in groups:
            if len(rows) and room > 0:
                shown = rows[:: -(-len(rows) // most)]
                sections.append((title, len(rows), list(zip(samples.names[shown], pool.map(face, shown), strict=True))))
                room -= len(shown)
    write_page(page, "clusters.html", sections=sections, faces=len(samples), people=len(sizes), cut=room <= 0)
