"""Landmarks: the files that hold them, and the six points to which every scheme comes down.

A point is the complex number x + iy, in pixels from the centre of the top left one, so that a similarity transform is
a product and a sum.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qfr_torch.base.files import is_file
from qfr_torch.vision.images import AcquisitionError

Scheme = tuple[Sequence[int], ...]

_SUFFIXES = (".asf", ".pts", ".pos")
# For each scheme, the points whose means are the eyes, the tip of the nose, the corners of the mouth and the chin. Of
# each pair, the one on the image's left comes first.
_EYES: Scheme = ([0], [1], [], [], [], [])
_FIVE: Scheme = ([0], [1], [2], [3], [4], [])
_IMM = (range(21, 29), range(13, 21), range(48, 57), [39], [43], [6])
_IBUG = (range(36, 42), range(42, 48), [30], [48], [54], [8])
_XM2VTS = (range(27, 32), range(32, 37), [67], [48], [54], [7])
_PTS_SCHEMES: dict[int, list[Scheme]] = {5: [_FIVE], 68: [_IBUG, _XM2VTS], 76: [_XM2VTS]}
"""By their number of points. MUCT's 76 begin with XM2VTS's 68."""
_WIDEST_EYE = 0.27
"""Of the way from the eyes to the mouth. An eye's points lie about half so far from their mean."""
_UNKNOWN = complex(np.nan, np.nan)
_LONGEST_FILE = 1 << 16


class Landmarks(NamedTuple):
    """The ``points`` (L,) that samples keep, whose number tells their order, and the six ``keypoints``, or NaN."""

    points: np.ndarray
    keypoints: np.ndarray

    @staticmethod
    def of_five(points: np.ndarray) -> "Landmarks":
        """From the eyes, the nose and the corners of the mouth."""
        return Landmarks(points, np.append(points, _UNKNOWN))


def landmark_file(photo: Path) -> Path | None:
    """The file of landmarks that lies beside ``photo``, if there is one."""
    names = (photo.stem + spelling for suffix in _SUFFIXES for spelling in (suffix, suffix.upper()))
    return next(filter(is_file, map(photo.parent.joinpath, names)), None)


def read_landmarks(path: Path, size: tuple[int, int] | None = None) -> Landmarks:
    """Those of an ``.asf``, ``.pts`` or ``.pos`` file. Without the photo's ``size``, only their number means
    anything."""
    suffix = path.suffix.lower()
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LONGEST_FILE)
        count = {".asf": 58, ".pos": 2}.get(suffix, -1)
        pairs = np.array(_coordinates(text, suffix), dtype=np.float64).reshape(count, 2)
    except (OSError, ValueError) as error:
        raise AcquisitionError(f"its {suffix} file does not hold {'2 ' * (suffix == '.pos')}points") from error
    pairs = pairs * (size or 1) if suffix == ".asf" else pairs - (suffix == ".pts")
    if not (np.abs(pairs) < 4 * max(size or [np.inf])).all():
        raise AcquisitionError(f"its {suffix} file has points far outside the photo")
    points = pairs @ [1, 1j]
    if suffix == ".pts":
        return _in_its_order(points)
    # Files differ on whose right the right eye is on.
    points = np.sort(points) if suffix == ".pos" else points
    return Landmarks(points, _keypoints(points, _EYES if suffix == ".pos" else _IMM))


def unknown_points(count: int) -> np.ndarray:
    """As many points that are NaN in x and y."""
    return np.full(count, _UNKNOWN)


def _in_its_order(points: np.ndarray) -> Landmarks:
    """``points`` by the scheme under which they make a face, since a ``.pts`` file does not name its own."""
    for scheme in _PTS_SCHEMES.get(len(points), []):
        keypoints = _keypoints(points, scheme)
        left, right, nose, mouth_left, mouth_right, _ = keypoints
        down = (mouth_left + mouth_right - left - right) / 2
        if not down or max(points[list(eye)].std() for eye in scheme[:2]) > _WIDEST_EYE * abs(down):
            continue
        # With the mouth straight below the eyes, left comes before right, and the nose lies between the two.
        eyes, mouth, tip = np.array([right - left, mouth_right - mouth_left, nose - (left + right) / 2]) * 1j / down
        if eyes.real > abs(eyes.imag) and mouth.real > abs(mouth.imag) and -0.1 < tip.imag < 1.2:
            return Landmarks(points if scheme is _IBUG else keypoints[:5], keypoints)
    raise AcquisitionError(
        f"its .pts file has {len(points)} points in an order that is not known; remove it, and the detector will look"
    )


def _keypoints(points: np.ndarray, scheme: Scheme) -> np.ndarray:
    return np.array([points[list(part)].mean() if part else _UNKNOWN for part in scheme])


def _coordinates(text: str, suffix: str) -> list[str]:
    if suffix == ".pos":
        return text.split()
    if suffix == ".pts":
        return text.partition("{")[2].partition("}")[0].split()
    rows = [line.split() for line in re.sub(r"#.*", "", text).splitlines() if line.strip()]
    return [cell for row in rows[1:59] for cell in row[2:4]]
