"""Spoiling LFW's photos, whose faces fill the middle of 250 × 250 pixels, in one known way each."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Defect = Callable[[Image.Image, float, np.random.Generator], Image.Image]
"""Takes a photo and a strength from 0 to 1."""


def _levels(photo: Image.Image, change: Callable[[np.ndarray], np.ndarray]) -> Image.Image:
    return Image.fromarray(change(np.asarray(photo, np.float32)).round().clip(0, 255).astype(np.uint8))


def blur(photo: Image.Image, strength: float, _: np.random.Generator) -> Image.Image:
    return photo.filter(ImageFilter.GaussianBlur(1.5 + 3.5 * strength))


def noise(photo: Image.Image, strength: float, generator: np.random.Generator) -> Image.Image:
    return _levels(photo, lambda values: values + generator.normal(0, 12 + 33 * strength, values.shape))


def darkness(photo: Image.Image, strength: float, generator: np.random.Generator) -> Image.Image:
    return _levels(photo, lambda values: values * (0.35 - 0.27 * strength) + generator.normal(0, 2, values.shape))


def glare(photo: Image.Image, strength: float, _: np.random.Generator) -> Image.Image:
    return _levels(photo, lambda values: values * (1.6 + 1.2 * strength) + 40)


def smallness(photo: Image.Image, strength: float, _: np.random.Generator) -> Image.Image:
    """The face's crop comes to between 40 and 16 pixels."""
    return photo.resize((round(75 - 45 * strength),) * 2, Image.Resampling.BILINEAR)


def compression(photo: Image.Image, strength: float, _: np.random.Generator) -> Image.Image:
    photo.save(file := BytesIO(), "JPEG", quality=round(15 - 11 * strength))
    return Image.open(file)


def mask(photo: Image.Image, strength: float, generator: np.random.Generator) -> Image.Image:
    colours = [(150, 190, 225), (235, 235, 235), (25, 25, 28), (128, 128, 128)]
    photo, top = photo.copy(), 140 - 14 * strength
    corners = [(82, top + 5), (125, top - 4), (168, top + 5), (160, 178), (125, 198), (90, 178)]
    ImageDraw.Draw(photo).polygon(corners, colours[generator.integers(len(colours))])
    return _levels(photo, lambda values: values + generator.normal(0, 1.5, values.shape))


def blindfold(photo: Image.Image, strength: float, _: np.random.Generator) -> Image.Image:
    photo, half = photo.copy(), 9 + 6 * strength
    ImageDraw.Draw(photo).rectangle((85, 113 - half, 165, 113 + half), (15, 15, 15))
    return photo


def inversion(photo: Image.Image, *_: object) -> Image.Image:
    return photo.rotate(180)


DEFECTS: dict[str, Defect] = {
    each.__name__: each for each in (blur, noise, darkness, glare, smallness, compression, mask, blindfold, inversion)
}
