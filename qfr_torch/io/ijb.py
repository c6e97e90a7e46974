"""The lists of IJB-B and IJB-C as InsightFace ships them, which have no header."""

from pathlib import PurePosixPath

import numpy as np

from qfr_torch.data.samples import Samples
from qfr_torch.io.columns import Kind
from qfr_torch.io.folders import photo_names
from qfr_torch.io.tables import Table


def is_template_list(table: Table) -> bool:
    """Whether ``table`` is like ``*_face_tid_mid.txt``: an image, its template and its medium."""
    image, *numbers = table.columns(header=False)
    whole = len(numbers) == 2 and all(each.numeric and each.kind is not Kind.REAL for each in numbers)
    return whole and image.kind is Kind.FILE and not table.has_header


def is_landmark_list(table: Table) -> bool:
    """Whether ``table`` is like ``*_name_5pts_score.txt``: an image, five points in pixels, and a detector's score."""
    if len(table.header) != 12 or table.has_header:
        return False
    image, *numbers = table.columns(header=False)
    if image.kind is not Kind.FILE or not all(table.is_numeric(each.place) and each.first for each in numbers):
        return False
    *points, scores = (np.char.replace(each.first, ",", ".") for each in numbers)
    return all(cell.replace(".", "", 1).isdecimal() and float(cell) <= 1 for cell in scores) and all(
        each[0].replace(".", "", 1).isdecimal() and float(each[0]) > 1 for each in points[2:6]
    )


def read_landmark_list(table: Table) -> Samples:
    """The photos that such a list names, in ``loose_crop`` beside its folder or else in its own, with their points."""
    cells, folder = table.read(range(1, 12), header=False), table.path.absolute().parent
    folder = folder.parent / "loose_crop" if (folder.parent / "loose_crop").is_dir() else folder
    files = cells.text(0).tolist()
    return Samples(
        names=photo_names([*map(PurePosixPath, files)]),
        landmarks=cells.matrix(range(1, 11)).reshape(-1, 5, 2),
        features=cells.numbers(11),
        feature_names=["detector_score"],
        extra={"path": [str(folder / file) for file in files]},
    )
