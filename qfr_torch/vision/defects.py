"""What is wrong with the photo of a face, in words that tell a customer how to take it again.

The rules read the picture and no model, so they are the same for every network. Their limits were set on LFW, CFP,
FRMDB, IMM and ORL, as they are and spoilt in known ways. The crop is read at its own size, and halved once and twice.
"""

import numpy as np

from qfr_torch.data.retake import Defect
from qfr_torch.vision.faces import CROP, MARGIN, Face
from qfr_torch.vision.images import AcquisitionError

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_SMALLEST = 48
"""The side of the crop in the photo's own pixels. The eyes are then 15 apart."""
_DARK, _DARK_SCENE, _BLACK = 90, 115, 55
"""Grey levels. The face's lighter parts must be under the first and the whole crop's under the second, lest dark skin
be taken for darkness; or else under the third."""
_WHITE, _MOST_WHITE = 240, 0.2
_MOST_NOISE = 0.115
"""Of the face's own contrast."""
_LEAST_DETAIL, _LEAST_FINE_DETAIL = 0.37, 0.135
"""The curvature along either axis at half size, and along both at full size, as shares of that at a quarter."""
_MOST_TURN = -1.3
"""The nose's offset less twice the eyes' distance, in heights of the eyes above the mouth. Straight on, it is
−2."""
_LEAST_PATTERN, _LEAST_COHERENCE = 0.4, 0.35
"""At a quarter of the size: the deviation in grey levels, and the correlation of neighbours, of which noise has
none."""
_STEPS = np.linspace(-1, 1, CROP // 4)
_SHADING = np.linalg.qr(np.stack([np.outer(_STEPS**a, _STEPS**b).ravel() for a in range(5) for b in range(5)], 1))[0]
"""The smooth patterns, up to quartic, that light and a lens give a blank wall."""


def find_defects(face: Face) -> list[Defect]:
    """The defects of ``face``, the one to mend first before the others. Refuses a picture that shows nothing."""
    colours = face.canvas[MARGIN:-MARGIN, MARGIN:-MARGIN].astype(np.float32)
    full = colours @ _LUMA
    half = _halved(full)
    quarter = _halved(half)
    _require_a_picture(quarter)
    inner = full[32:104, 24:88], half[16:52, 12:44], quarter[8:26, 6:22]
    light, scene = _upper(inner[1], 0.9), _upper(quarter, 0.97)
    dark, small = light < _BLACK or (light < _DARK and scene < _DARK_SCENE), abs(face.scale) * CROP < _SMALLEST
    bright, turned = (inner[1] > _WHITE).mean() > _MOST_WHITE, _turn(face.keypoints) > _MOST_TURN
    noise = _upper(np.abs(np.diff(np.diff(inner[0][:, 8:-8], 2, 0), 2, 1)), 0.5) / 4 / (inner[2].std() + 1)
    found = {
        Defect.SMALL: small,
        Defect.DARK: dark,
        Defect.BRIGHT: bright,
        Defect.GRAINY: noise > _MOST_NOISE and not dark,
        Defect.BLURRED: not small and _is_blurred(*inner),
        Defect.TURNED: turned,
        Defect.COVERED: not (dark or bright or turned) and _is_covered(_halved(_halved(colours)), half, quarter),
    }
    return [defect for defect, present in found.items() if present]


def _require_a_picture(quarter: np.ndarray) -> None:
    pattern = quarter - (_SHADING @ (quarter.ravel() @ _SHADING)).reshape(quarter.shape)
    variance, shared = (
        np.square(pattern).mean(),
        ((pattern[1:] * pattern[:-1]).mean() + (pattern[:, 1:] * pattern[:, :-1]).mean()) / 2,
    )
    if shared < max(_LEAST_PATTERN**2, _LEAST_COHERENCE * variance):
        raise AcquisitionError("no face, only noise or an even surface")


def _is_blurred(*sizes: np.ndarray) -> bool:
    """Along one axis will do, as when the camera moved."""
    full, half, quarter = (np.array([np.abs(np.diff(each, 2, axis)).mean() for axis in (0, 1)]) for each in sizes)
    return bool((half < _LEAST_DETAIL * quarter).any() or full.sum() < _LEAST_FINE_DETAIL * quarter.sum())


def _turn(keypoints: np.ndarray) -> float:
    left, right, nose, mouth_left, mouth_right, _ = keypoints.tolist()
    down = (mouth_left + mouth_right - left - right) / 2 or 1j
    return abs(((nose - (left + right) / 2) / down).imag) - 2 * abs((right - left) / down)


def _is_covered(colours: np.ndarray, half: np.ndarray, quarter: np.ndarray) -> bool:
    """Whether the mouth is flat or not of the skin's colour, the eyes are black, or a flat patch stands out.

    ``colours`` (28, 28, 3) and ``quarter`` (28, 28) have the eyes in rows 12 and 13, and the mouth in row 23.
    """
    warmth = (colours[..., 0] - colours[..., 2]) / (colours.sum(2) + 30)
    skin, face = warmth[8:16, 10:18].mean(), quarter[8:26, 8:20]
    flat_mouth = quarter[20:25, 10:18].std() + 1 < 0.2 * (quarter[8:17, 8:20].std() + 1)
    cold_mouth = skin > 0.07 and warmth[19:26, 10:18].mean() < 0.2 * skin
    black_eyes = quarter[12:14, 8:20].mean() < 0.3 * quarter[16:19, 8:20].mean()
    area = half[16:52, 16:40]
    flat = _halved(np.abs(area - np.roll(area, 1, 0)) + np.abs(area - np.roll(area, 1, 1))) < 1
    unlike = (np.abs(face - _upper(face, 0.5)) > 40) | (
        np.abs(warmth[8:26, 8:20] - _upper(warmth[8:26, 8:20], 0.5)) > 0.07
    )
    return bool(flat_mouth or cold_mouth or black_eyes or (flat & unlike).mean() > 0.07)


def _upper(values: np.ndarray, share: float) -> float:
    """Their quantile, without the overhead of NumPy's."""
    place = int(share * values.size)
    return float(np.partition(values, place, None)[place])


def _halved(image: np.ndarray) -> np.ndarray:
    rows = image[::2] + image[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) / 4
