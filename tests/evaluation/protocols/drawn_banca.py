"""Drawn photos under BANCA's file names."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import torch
from PIL import Image

from qfr_torch.base.files import PathLike
from qfr_torch.vision.synthetic import invent_people, photograph

_SESSIONS = 12
_SHOTS = range(1, 6)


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
