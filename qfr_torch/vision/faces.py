"""A face cut out of its photo onto a canvas of fixed size, from which every later step works in batches."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from qfr_torch.vision.images import AcquisitionError
from qfr_torch.vision.landmarks import keypoints_of, unknown_points

CROP = 112
"""The side of the crop that face networks take, which lies in the middle of the canvas."""
MARGIN = 16
CANVAS = CROP + 2 * MARGIN
TEMPLATE = np.array([38.29 + 51.70j, 73.53 + 51.50j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.20j]) + MARGIN * (
    1 + 1j
)
"""Where the networks expect the five landmarks, on the canvas."""


@dataclass(frozen=True)
class Face:
    """What is kept of one photo.

    Attributes:
        canvas: (CANVAS, CANVAS, 3) RGB bytes.
        keypoints: (6,) the eyes, nose, mouth corners and chin on the canvas, NaN where unknown.
        landmarks: (L,) all the landmarks, in the photo. There are none for an aligned crop.
        scale: The complex factor that takes a step on the canvas to a step in the photo.
        score: The detector's confidence.
        failure: Why there is no face, or empty.
    """

    canvas: np.ndarray = field(default_factory=lambda: np.zeros((CANVAS, CANVAS, 3), dtype=np.uint8))
    keypoints: np.ndarray = field(default_factory=lambda: unknown_points(6))
    landmarks: np.ndarray = field(default_factory=lambda: unknown_points(0))
    scale: complex = np.nan
    score: float = np.nan
    failure: str = ""


def located_face(
    photo: Image.Image, landmarks: np.ndarray, score: float = np.nan, eye_error: np.ndarray | None = None
) -> Face:
    """Cuts out the face by the similarity that best takes ``TEMPLATE`` to its landmarks.

    ``eye_error`` (2,) moves the eyes first, in units of their distance.
    """
    points = keypoints_of(landmarks)
    if not abs(points[1] - points[0]) >= 2:
        raise AcquisitionError("the eyes are under two pixels apart")
    if eye_error is not None:
        points[:2] += eye_error * abs(points[1] - points[0])
    known = ~np.isnan(points[:5])
    source, target = TEMPLATE[known], points[:5][known]
    centred = source - source.mean()
    scale = np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target.mean() - scale * source.mean()
    return Face(np.asarray(_warp(photo, scale, shift)), (points - shift) / scale, landmarks, scale, score)


def cropped_face(photo: Image.Image) -> Face:
    """Takes the whole of a photo that is aligned already as the crop."""
    crop = np.asarray(photo.resize((CROP, CROP), Image.Resampling.BILINEAR))
    return Face(np.pad(crop, ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)), mode="edge"))


def _warp(photo: Image.Image, scale: complex, shift: complex) -> Image.Image:
    """The canvas whose point z shows the photo's point ``scale * z + shift``; black beyond the photo."""
    # Pillow counts from the corner of the first pixel, not from its centre.
    shift += (1 - scale) * (0.5 + 0.5j)
    # Bilinear sampling alone would turn a large photo's fine detail into noise.
    if (factor := int(abs(scale))) > 1:
        photo, scale, shift = photo.reduce(factor), scale / factor, shift / factor
    matrix = (scale.real, -scale.imag, shift.real, scale.imag, scale.real, shift.imag)
    return photo.transform((CANVAS, CANVAS), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
