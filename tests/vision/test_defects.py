"""Retake advice follows the photo and not the person, on IMM's portraits altered by program."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from qfr_torch.data.retake import Defect
from qfr_torch.vision.defects import find_defects
from qfr_torch.vision.detection import YuNet
from qfr_torch.vision.faces import CANVAS, MARGIN, located_face
from qfr_torch.vision.landmarks import Landmarks

# Ellipses, as left, top, right and bottom in the crop.
FACE = [(14, 6, 98, 120)]
EYES = [(32, 49, 45, 55), (67, 49, 80, 55)]
SOCKETS = [(29, 44, 56, 57), (56, 44, 83, 57)]
LENSES = [(22, 42, 53, 66), (59, 42, 90, 66)]
JAW, LIPS = [(22, 72, 90, 120)], [(42, 87, 70, 98)]


@pytest.fixture(scope="module")
def portraits(real_data, yunet):
    """Frontal faces that get no advice."""
    detector = YuNet(yunet)
    photos = [Image.open(file).convert("RGB") for file in sorted((real_data / "imm").glob("*-1?.jpg"))[:20]]
    faces = [located_face(photo, Landmarks.of_five(detector(photo, False)[0].landmarks)) for photo in photos]
    assert not any(map(find_defects, faces))
    return faces


def blend(pixels, ellipses, other):
    """``pixels``, with ``other`` inside the ``ellipses``."""
    mask = Image.new("L", (CANVAS, CANVAS))
    for ellipse in ellipses:
        ImageDraw.Draw(mask).ellipse([MARGIN + edge for edge in ellipse], 255)
    weight = np.asarray(mask.filter(ImageFilter.GaussianBlur(1)))[..., None] / 255
    return (1 - weight) * pixels + weight * other


def with_skin(pixels, colour):
    """Scales the face so that its cheeks have this colour. The eyes and the scene stay."""
    cheeks = pixels[MARGIN + 62 : MARGIN + 76, MARGIN + 32 : MARGIN + 80].mean((0, 1))
    return blend(blend(pixels, FACE, pixels * colour / cheeks), EYES, pixels)


def dark_skin(pixels):
    return with_skin(pixels, (105, 60, 42))


def pale_skin(pixels):
    """Compresses the highlights as a camera does, so that none is clipped."""
    return blend(pixels, FACE, 250 * np.tanh(with_skin(pixels, (520, 420, 380)) / 250))


def shadowed_eyes(pixels):
    return blend(pixels, SOCKETS, 0.15 * pixels)


def grey_beard(pixels):
    return blend(blend(pixels, JAW, pixels.mean(2, keepdims=True) * (0.9, 1, 1.1)), LIPS, pixels)


def rough_skin(pixels):
    """Fine texture over the lower face, as of stubble or wrinkles."""
    return blend(pixels, [(22, 56, 90, 120)], pixels + np.random.default_rng(0).normal(0, 12, (CANVAS, CANVAS, 1)))


SPOILT = {
    "underexposed": (Defect.DARK, lambda pixels: 0.3 * pixels),
    "backlit": (Defect.DARK, lambda pixels: blend(np.full_like(pixels, 230), FACE, 0.2 * pixels)),
    "overexposed": (Defect.BRIGHT, lambda pixels: 2.6 * pixels + 40),
    "noisy": (Defect.GRAINY, lambda pixels: pixels + np.random.default_rng(0).normal(0, 12, pixels.shape)),
    "sunglasses": (Defect.COVERED, lambda pixels: blend(pixels, LENSES, 0.1 * pixels)),
    "masked": (Defect.COVERED, lambda pixels: blend(pixels, JAW, np.array([150, 190, 225]))),
}


def advice(faces, change):
    canvases = (change(face.canvas.astype(float)).round().clip(0, 255).astype(np.uint8) for face in faces)
    return [find_defects(replace(face, canvas=canvas)) for face, canvas in zip(faces, canvases, strict=True)]


@pytest.mark.parametrize("change", [dark_skin, pale_skin, shadowed_eyes, grey_beard, rough_skin])
def test_a_persons_looks_are_no_reason_to_retake(portraits, change):
    assert np.mean([bool(defects) for defects in advice(portraits, change)]) <= 0.1


@pytest.mark.parametrize("skin", [np.asarray, dark_skin], ids=["own skin", "dark skin"])
@pytest.mark.parametrize("kind", SPOILT)
def test_a_spoilt_photo_gets_its_reason_whatever_the_skin(portraits, kind, skin):
    defect, spoil = SPOILT[kind]
    assert (
        np.mean([defects[:1] == [defect] for defects in advice(portraits, lambda pixels: spoil(skin(pixels)))]) >= 0.9
    )
