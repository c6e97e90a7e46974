"""Landmarks: the files that hold them, and the six points to which every scheme comes down.

A point is the complex number x + iy, in pixels from the centre of the top left one, so that a similarity transform is
a product and a sum.
"""

import re
from pathlib import Path

import numpy as np

from qfr_torch.base.files import is_file
from qfr_torch.vision.images import AcquisitionError

POINT_COUNTS = {".asf": 58, ".pts": 68, ".pos": 2}

# For each scheme by its size, the points whose means are the eyes, the tip of the nose, the corners of the mouth and
# the chin. Of each pair, the one on the image's left comes first.
_KEYPOINTS = {
    2: ([0], [1], [], [], [], []),
    5: ([0], [1], [2], [3], [4], []),
    58: (list(range(21, 29)), list(range(13, 21)), list(range(48, 57)), [39], [43], [6]),
    68: (list(range(36, 42)), list(range(42, 48)), [30], [48], [54], [8]),
}
_UNKNOWN = complex(np.nan, np.nan)
_LONGEST_FILE = 1 << 16


def landmark_file(photo: Path) -> Path | None:
    """The file of landmarks that lies beside ``photo``, if there is one."""
    names = (photo.stem + spelling for suffix in POINT_COUNTS for spelling in (suffix, suffix.upper()))
    return next(filter(is_file, map(photo.parent.joinpath, names)), None)


def read_landmarks(path: Path, size: tuple[int, int]) -> np.ndarray:
    """The (L,) points of an ``.asf``, ``.pts`` or ``.pos`` file, for a photo whose width and height are ``size``."""
    suffix = path.suffix.lower()
    count = POINT_COUNTS[suffix]
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LONGEST_FILE)
        points = np.array(_coordinates(text, suffix), dtype=np.float64).reshape(count, 2)
    except (OSError, ValueError) as error:
        raise AcquisitionError(f"its {suffix} file does not hold {count} points") from error
    points = points * size if suffix == ".asf" else points - (suffix == ".pts")
    if not (np.abs(points) < 4 * max(size)).all():
        raise AcquisitionError(f"its {suffix} file has points far outside the photo")
    # Files differ on whose right the right eye is on.
    return np.sort(points @ [1, 1j]) if suffix == ".pos" else points @ [1, 1j]


def keypoints_of(landmarks: np.ndarray) -> np.ndarray:
    """The eyes, nose, mouth corners and chin (6,) among ``landmarks``, with NaN for those that they lack."""
    return np.array([landmarks[part].mean() if part else _UNKNOWN for part in _KEYPOINTS[len(landmarks)]])


def unknown_points(count: int) -> np.ndarray:
    """As many points that are NaN in x and y."""
    return np.full(count, _UNKNOWN)


def _coordinates(text: str, suffix: str) -> list[str]:
    if suffix == ".pos":
        return text.split()
    if suffix == ".pts":
        return text.partition("{")[2].partition("}")[0].split()
    rows = [line.split() for line in re.sub(r"#.*", "", text).splitlines() if line.strip()]
    return [cell for row in rows[1 : 1 + POINT_COUNTS[suffix]] for cell in row[2:4]]
