"""Seeded faces of nobody, for a first run and for tests. No figure measured on them says anything of real faces."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from qfr_torch.data.samples import Samples
from qfr_torch.vision.description import describe
from qfr_torch.vision.embedders import PIXELS, Embedder
from qfr_torch.vision.faces import located_face
from qfr_torch.vision.landmarks import Landmarks

SIZE = 80

# One half of the common face, in eye distances: each spot's x, y, depth, width, height and brightness.
_HALF = torch.tensor(
    [
        [0.50, 0.00, 0.00, 0.15, 0.08, -0.45],  # eye
        [0.02, 0.57, 0.50, 0.10, 0.14, 0.08],  # tip of the nose
        [0.41, 1.15, 0.05, 0.08, 0.06, -0.20],  # corner of the mouth
        [0.14, 1.16, 0.15, 0.18, 0.06, -0.22],  # lips
        [0.13, 0.70, 0.30, 0.07, 0.05, -0.22],  # nostril
        [0.52, -0.28, 0.05, 0.24, 0.06, -0.30],  # brow
        [0.55, -1.05, -0.30, 0.55, 0.28, -0.45],  # hair
    ]
)
_MARKS = 24
"""The spots that are a person's own."""
_BATCH = 64


@dataclass(frozen=True)
class Drawn:
    """Photos (N, SIZE, SIZE) as bytes, and their five landmarks (N, 5) as complex points."""

    images: Tensor
    landmarks: Tensor


def common_face() -> Drawn:
    """The face that is everyone's mean, straight on and in even light."""
    return _draw(_spots()[None], torch.zeros(1, 8), torch.zeros(1, SIZE, SIZE))


def invent_people(count: int, generator: torch.Generator) -> Tensor:
    """The spots (count, S, 6) of as many people."""
    common = _spots()
    spread = torch.tensor([0.02, 0.03, 0.03, 0.01, 0.005, 0.03])
    features = common + spread * torch.randn(count, *common.shape, generator=generator)
    x, y, size = torch.rand(3, count, _MARKS, generator=generator)
    x, y, size = 1.9 * x - 0.95, 2.4 * y - 0.7, 0.12 + 0.12 * size
    shade = 0.07 * torch.randn(count, _MARKS, generator=generator)
    return torch.cat([features, torch.stack([x, y, 0.25 - 0.6 * x**2, size, size, shade], dim=2)], dim=1)


def photograph(people: Tensor, generator: torch.Generator) -> Drawn:
    """One photo of each of ``people`` (N, S, 6), some taken with care and some without."""
    carelessness = torch.rand(len(people), 1, generator=generator)
    conditions = (0.15 + carelessness**2) * torch.randn(len(people), 8, generator=generator)
    return _draw(people, conditions, torch.randn(len(people), SIZE, SIZE, generator=generator))


def _spots() -> Tensor:
    return torch.cat([_HALF * torch.tensor([-1, 1, 1, 1, 1, 1]), _HALF])


def _draw(people: Tensor, conditions: Tensor, grain: Tensor) -> Drawn:
    """``conditions`` (N, 8) are in standard deviations, and all zero for the best photo."""
    yaw, pitch, roll, zoom, lamp, darkness, blur, noise = conditions.T[:, :, None]
    x, y, depth, width, height, shade = people.unbind(2)
    yaw, pitch = (0.4 * yaw).clamp(-0.9, 0.9), 0.12 * pitch
    turned = torch.complex(x * yaw.cos() + depth * yaw.sin(), (y - 0.4) * pitch.cos() + depth * pitch.sin())
    scale = 0.25 * SIZE * (0.06 * zoom).exp()
    centre = (SIZE - 1) / 2
    places = turned * torch.polar(scale, 0.08 * roll) + centre * (1 + 1j)

    # A Gaussian spot under Gaussian blur is a wider and fainter one, and is a row times a column.
    pixels = torch.arange(SIZE, dtype=torch.float32)
    across, down = (
        _profile(pixels, at, size * scale, 1.8 * blur.abs())
        for at, size in ((places.real, width), (places.imag, height))
    )
    spots = (down * shade[:, :, None]).mT @ across
    u, v = (((pixels - centre) / scale)[:, None, :], ((pixels - centre) / scale)[:, :, None])
    head = torch.sigmoid(12 * (1 - (u / 1.2) ** 2 - (v / 1.65) ** 2))
    light = (0.2 * lamp[:, :, None] * u - 0.3 * darkness[:, :, None].abs()).exp()
    images = 0.2 + head * ((0.62 + spots) * light - 0.2) + 0.025 * noise[:, :, None].abs() * grain

    half = len(_HALF)
    landmarks = [
        places[:, 0],
        places[:, half],
        (places[:, 1] + places[:, half + 1]) / 2,
        places[:, 2],
        places[:, half + 2],
    ]
    return Drawn((255 * images).round().clamp(0, 255).to(torch.uint8), torch.stack(landmarks, dim=1))


def _profile(pixels: Tensor, centres: Tensor, widths: Tensor, blur: Tensor) -> Tensor:
    blurred = widths.hypot(blur)[:, :, None]
    # The clamp keeps the tails from becoming subnormal numbers, on which processors are very slow.
    return widths[:, :, None] / blurred * (-0.5 * ((pixels - centres[:, :, None]) / blurred) ** 2).clamp(min=-20).exp()


def synthetic_faces(people: int = 60, images: int = 8, seed: int = 0) -> Samples:
    """Drawn faces that vary in pose, light, blur and noise, measured as photos are, with 64-d embeddings."""
    generator = torch.Generator().manual_seed(seed)
    everyone = invent_people(people, generator).repeat_interleave(images, dim=0)
    origin = cast(Tensor, _describe(common_face(), replace(PIXELS, network=_thumbnail)).embeddings)
    embedder = replace(PIXELS, network=lambda faces: _thumbnail(faces) - origin)
    batches = [_describe(photograph(batch, generator), embedder) for batch in everyone.split(_BATCH)]
    subjects = [f"person{person:03d}" for person in range(people) for _ in range(images)]
    names = [f"{subject}_{row % images}" for row, subject in enumerate(subjects)]
    return Samples.concatenate(batches).replace(
        subjects=subjects, names=names, embedder="synthetic", retake=None, extra=None
    )


def _describe(drawn: Drawn, embedder: Embedder) -> Samples:
    photos = (Image.fromarray(image).convert("RGB") for image in drawn.images.numpy())
    landmarks = drawn.landmarks.numpy().astype(np.complex128)
    return describe(
        [located_face(photo, Landmarks.of_five(five)) for photo, five in zip(photos, landmarks, strict=True)],
        embedder,
        landmarks.shape[1],
    )


def _thumbnail(faces: Tensor) -> Tensor:
    """An 8 × 8 picture of each face, freed of its brightness and contrast."""
    return F.layer_norm(F.adaptive_avg_pool2d(faces, 8).flatten(1), [64])
