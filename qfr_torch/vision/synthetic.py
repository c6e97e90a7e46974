"""Seeded faces of nobody, for a first run and for tests. No figure measured on them says anything of real faces."""

from dataclasses import replace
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
from qfr_torch.vision.rendering import Drawn, common_face, invent_people, photograph

_BATCH = 64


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
