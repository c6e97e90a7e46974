"""What is wrong with the photo of a face, in words that tell a customer how to take it again.

The rules read the picture and no model, so they are the same for every network. They avoid the skin's own lightness:
exposure is judged by highlights and clipping, and the eyes against the cheeks. The crop is read at its own size, and
halved once and twice. "Spoilt" photos are those of ``benchmarks/degrading.py``.
"""

import numpy as np

from qfr_torch.data.retake import Defect
from qfr_torch.vision.faces import CROP, MARGIN, Face
from qfr_torch.vision.images import AcquisitionError

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_SMALLEST = 48
"""The least side of the crop in the photo's own pixels. The eyes are then 15 apart."""
_LEAST_HIGHLIGHT, _LEAST_FACE_HIGHLIGHT = 115, 70
"""The least 99th percentile of the brightest colour channel: in the crop, and in the face alone, which may be backlit.
Teeth, eyes, sheen and background keep it high whatever the skin. Set under nearly all of LFW and half of UTKFace's
adults; spoilt LFW reaches 76 in the crop."""
_CLIPPED, _MOST_CLIPPED = 252, 0.4
"""The level above which a colour channel is clipped, with room for JPEG's error, and the largest share of the face that
may have such a channel. Tuned on spoilt LFW against LFW, CFP, FRMDB and half of UTKFace's adults."""
_WHITE, _MOST_WHITE = 240, 0.3
"""The same for grey levels, since some files' white is under ``_CLIPPED``. Tuned on the same photos."""
_MOST_NOISE = 0.13
"""The most noise, as a share of the face's standard deviation. Tuned on spoilt LFW against the sharp skin texture of
CFP and half of UTKFace's adults."""
_LEAST_DETAIL, _LEAST_FINE_DETAIL = 0.37, 0.135
"""The least mean second difference, along either axis at half size and along both at full size, as a share of that at a
quarter. Tuned on LFW, CFP, FRMDB, IMM and ORL, as they are and blurred."""
_MOST_TURN = -1.3
"""The limit of a proxy for yaw, which is −2 for a frontal face. Tuned on LFW, CFP, FRMDB, IMM and ORL."""
_DARKEST_EYES = 0.24
"""The least median grey level where the lenses of sunglasses lie, as a share of the cheeks' mean. Tuned on about 120
model-labelled photos of sunglasses and shadowed eyes from LFW, CFP and half of UTKFace's adults."""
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
    brightest = _halved(np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2]))
    in_face = brightest[16:52, 12:44]
    dark = _upper(brightest, 0.99) < _LEAST_HIGHLIGHT or _upper(in_face, 0.99) < _LEAST_FACE_HIGHLIGHT
    bright = (in_face > _CLIPPED).mean() > _MOST_CLIPPED or (inner[1] > _WHITE).mean() > _MOST_WHITE
    small, turned = abs(face.scale) * CROP < _SMALLEST, _turn(face.keypoints) > _MOST_TURN
    found = {
        Defect.SMALL: small,
        Defect.DARK: dark,
        Defect.BRIGHT: bright,
        Defect.GRAINY: not dark and _noise(colours[..., 1]) > _MOST_NOISE * (inner[2].std() + 1),
        Defect.BLURRED: not small and _is_blurred(*inner),
        Defect.TURNED: turned,
        Defect.COVERED: not (dark or bright or turned) and _is_covered(_halved(_halved(colours)), half, quarter),
    }
    return [defect for defect, present in found.items() if present]


def _require_a_picture(quarter: np.ndarray) -> None:
    pattern = quarter - (_SHADING @ (quarter.ravel() @ _SHADING)).reshape(quarter.shape)
    variance = np.square(pattern).mean()
    shared = ((pattern[1:] * pattern[:-1]).mean() + (pattern[:, 1:] * pattern[:, :-1]).mean()) / 2
    if shared < max(_LEAST_PATTERN**2, _LEAST_COHERENCE * variance):
        raise AcquisitionError("no face, only noise or an even surface")


def _noise(green: np.ndarray) -> float:
    """The noise level of the face's smoothest 8 × 8 blocks, which wrinkles and stubble spare.

    It reads one channel, since mixing them to grey would average noise away and leave the skin's texture.
    """
    residual = np.abs(np.diff(np.diff(green[31:105, 31:81], 2, 0), 2, 1)) / 4
    return _upper(_halved(_halved(_halved(residual))), 0.1)


def _is_blurred(*sizes: np.ndarray) -> bool:
    """Along one axis will do, as when the camera moved."""
    full, half, quarter = (np.array([np.abs(np.diff(each, 2, axis)).mean() for axis in (0, 1)]) for each in sizes)
    return bool((half < _LEAST_DETAIL * quarter).any() or full.sum() < _LEAST_FINE_DETAIL * quarter.sum())


def _turn(keypoints: np.ndarray) -> float:
    left, right, nose, mouth_left, mouth_right, _ = keypoints.tolist()
    down = (mouth_left + mouth_right - left - right) / 2 or 1j
    return abs(((nose - (left + right) / 2) / down).imag) - 2 * abs((right - left) / down)


def _is_covered(colours: np.ndarray, half: np.ndarray, quarter: np.ndarray) -> bool:
    """Whether the mouth is flat or has no lips' colour, dark lenses hide the eyes, or a flat patch stands out.

    ``colours`` (28, 28, 3) and ``quarter`` (28, 28) have the eyes in rows 12 and 13, and the mouth in row 23.
    """
    warmth = (colours[..., 0] - colours[..., 2]) / (colours.sum(2) + 30)
    skin, face = warmth[8:16, 10:18].mean(), quarter[8:26, 8:20]
    flat_mouth = quarter[20:25, 10:18].std() + 1 < 0.2 * (quarter[8:17, 8:20].std() + 1)
    # The upper quartile finds the lips within a beard.
    cold_mouth = skin > 0.07 and max(warmth[19:26, 10:18].mean(), _upper(warmth[21:25, 11:17], 0.75)) < 0.2 * skin
    # A lens fills its box, out to the temple and down to the cheekbone; the shadow of a brow fills under half.
    lenses = (_upper(half[24:31, 12:24], 0.5) + _upper(half[24:31, 32:44], 0.5)) / 2
    black_eyes = lenses < _DARKEST_EYES * quarter[17:20, 8:20].mean()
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
