"""A face cut out of its photo onto a canvas of fixed size, from which every later step works in batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from qfr_torch.data.retake import Defect
from qfr_torch.vision.images import AcquisitionError
from qfr_torch.vision.landmarks import Landmarks, unknown_points

CROP = 112
"""The side of the crop that most face networks take, which lies in the middle of the canvas."""
MARGIN = 16
CANVAS = CROP + 2 * MARGIN
_IN_THE_CROP = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)
TEMPLATE = _IN_THE_CROP + MARGIN * (1 + 1j)
"""Where the networks expect the five landmarks, on the canvas."""


@dataclass(frozen=True)
class Face:
    """What is kept of one face.

    Attributes:
        canvas: (CANVAS, CANVAS, 3) RGB bytes.
        detail: The same at a higher resolution, for a network that takes a larger crop.
        keypoints: (6,) the eyes, nose, mouth corners and chin on the canvas, NaN where unknown.
        landmarks: (L,) all the landmarks, in the photo. There are none for an aligned crop.
        in_photo: (6,) the keypoints there.
        scale: The complex factor that takes a step on the canvas to a step in the upright photo.
        score, box: The detector's confidence, and the face's left, top, width and height in the photo.
        count: How many faces the photo has.
        defects: What is wrong with its photo.
        failure: Why there is no face, or empty.
    """

    canvas: np.ndarray = field(default_factory=lambda: np.zeros((CANVAS, CANVAS, 3), dtype=np.uint8))
    detail: np.ndarray | None = None
    keypoints: np.ndarray = field(default_factory=lambda: unknown_points(6))
    landmarks: np.ndarray = field(default_factory=lambda: unknown_points(0))
    in_photo: np.ndarray = field(default_factory=lambda: unknown_points(6))
    scale: complex = np.nan
    score: float = np.nan
    box: list[float] = field(default_factory=lambda: [np.nan] * 4)
    count: int = 0
    defects: Sequence[Defect] = ()
    failure: str = ""


def located_face(
    photo: Image.Image, landmarks: Landmarks, crop: int = CROP, eye_error: np.ndarray | None = None
) -> Face:
    """Cuts out the face by the standard warp: the similarity that best takes its landmarks to ``TEMPLATE``.

    The inverse of the opposite fit would zoom in on a turned head.

    Args:
        crop: The side of the network's crop.
        eye_error: (2,) moves the eyes first, in units of their distance.
    """
    points = landmarks.keypoints.copy()
    known = ~np.isnan(points[:5])
    if not np.abs(points[:5][known] - points[0]).max() >= 2:
        raise AcquisitionError("its landmarks are under two pixels apart")
    if eye_error is not None:
        points[:2] += eye_error * abs(points[1] - points[0])
    source, target = points[:5][known], TEMPLATE[known]
    centred = source - source.mean()
    scale = np.vdot(centred, centred) / np.vdot(centred, target)
    shift = source.mean() - scale * target.mean()
    detail = _warp(photo, scale, shift, _side(crop)) if crop > CROP else None
    return Face(
        _warp(photo, scale, shift, CANVAS),
        detail,
        (points - shift) / scale,
        landmarks.points,
        landmarks.keypoints,
        scale,
    )


def cropped_face(photo: Image.Image, crop: int = CROP) -> Face:
    """Takes the whole of a photo that is aligned already as the crop."""

    def padded(side: int) -> np.ndarray:
        margin = (_side(side) - side) // 2
        pixels = np.asarray(photo.resize((side, side), Image.Resampling.BILINEAR))
        return np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), mode="edge")

    return Face(padded(CROP), padded(crop) if crop > CROP else None, scale=max(photo.size) / CROP)


def _side(crop: int) -> int:
    """That of the canvas around a crop of this side."""
    return crop + 2 * round(MARGIN * crop / CROP)


def _warp(photo: Image.Image, scale: complex, shift: complex, side: int) -> np.ndarray:
    """The canvas whose point z shows the photo's point ``scale * z + shift``, in ``side`` pixels; black beyond it."""
    # Pillow counts from the corner of the first pixel, not from its centre.
    shift, scale = shift + (1 - scale) * (0.5 + 0.5j), scale * CANVAS / side
    # Bilinear sampling alone would turn a large photo's fine detail into noise.
    if (factor := int(abs(scale))) > 1:
        photo, scale, shift = photo.reduce(factor), scale / factor, shift / factor
    matrix = (scale.real, -scale.imag, shift.real, scale.imag, scale.real, shift.imag)
    return np.asarray(photo.transform((side, side), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR))
