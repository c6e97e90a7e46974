"""Seeded faces of nobody, for a first run and for tests. No figure measured on them says anything of real faces."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from qfr_torch.data.rendering import Drawn, common_face, invent_people, photograph
from qfr_torch.files import PathLike
from qfr_torch.samples import Samples
from qfr_torch.vision.description import describe
from qfr_torch.vision.embedders import PIXELS, Embedder
from qfr_torch.vision.faces import located_face

_BATCH = 64
_SESSIONS = 12
_SHOTS = range(1, 6)


def synthetic_faces(people: int = 60, images: int = 8, seed: int = 0) -> Samples:
    """Drawn faces that vary in pose, light, blur and noise, measured as photos are, with 64-d embeddings."""
    generator = torch.Generator().manual_seed(seed)
    everyone = invent_people(people, generator).repeat_interleave(images, dim=0)
    origin = cast(Tensor, _describe(common_face(), replace(PIXELS, embed=_thumbnail)).embeddings)
    embedder = replace(PIXELS, embed=lambda faces: _thumbnail(faces) - origin)
    batches = [_describe(photograph(batch, generator), embedder) for batch in everyone.split(_BATCH)]
    subjects = [f"person{person:03d}" for person in range(people) for _ in range(images)]
    names = [f"{subject}_{row % images}" for row, subject in enumerate(subjects)]
    return Samples.concatenate(batches).replace(subjects=subjects, names=names, embedder="synthetic")


def write_banca(folder: PathLike, seed: int = 0) -> None:
    """Writes 6,540 drawn photos with the names, session folders and ``.pos`` files of BANCA's English part."""
    generator = torch.Generator().manual_seed(seed)
    for names in _banca_names():
        drawn = photograph(invent_people(1, generator).expand(len(names), -1, -1), generator)
        eyes = torch.view_as_real(drawn.landmarks[:, :2]).flatten(1)
        for name, image, position in zip(names, drawn.images.numpy(), eyes.tolist(), strict=True):
            file = Path(folder, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(file.with_suffix(".pgm"))
            file.with_suffix(".pos").write_text(" ".join(f"{value:.1f}" for value in position) + "\n")


def _banca_names() -> Iterator[list[str]]:
    """Each person's files. In each session a client also claims to be another of the same group and sex."""

    def shots(person: int, sex: str, group: str, session: int, claimed: int) -> list[str]:
        return [f"s{session:02d}/{person}_{sex}_{group}_s{session:02d}_{claimed}_en_{shot}" for shot in _SHOTS]

    size = _SESSIONS + 1
    for block, (sex, group) in enumerate(product("fm", ("g1", "g2"))):
        first = 1001 + block * size
        for place in range(size):
            claims = [(session, (place + turn) % size) for session in range(1, size) for turn in (0, session)]
            yield [
                name for session, other in claims for name in shots(first + place, sex, group, session, first + other)
            ]
    for person in range(9001, 9031):
        yield [name for session in (1, 2) for name in shots(person, "fm"[person % 2], "wm", session, person)]


def _describe(drawn: Drawn, embedder: Embedder) -> Samples:
    photos = (Image.fromarray(image).convert("RGB") for image in drawn.images.numpy())
    landmarks = drawn.landmarks.numpy().astype(np.complex128)
    return describe([located_face(*face) for face in zip(photos, landmarks, strict=True)], embedder, landmarks.shape[1])


def _thumbnail(faces: Tensor) -> Tensor:
    """An 8 × 8 picture of each face, freed of its brightness and contrast."""
    return F.layer_norm(F.adaptive_avg_pool2d(faces, 8).flatten(1), [64])
