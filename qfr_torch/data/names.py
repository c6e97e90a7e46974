"""Finding images by name, in the spellings that score files, trial lists and feature tables use."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError, quoted, some
from qfr_torch.data.samples import Samples

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, (*PHOTO_SUFFIXES, '.wav', '.flac', '.m4a', '.npy')))})$", re.I)


def locate(names: Iterable[str], samples: Samples, where: str) -> Tensor:
    """The row in ``samples`` of each of ``names``, which come from the file that ``where`` describes."""
    wanted = np.array(list(names), dtype=str)
    rows = find(wanted, samples.names, where)
    if (rows < 0).any():
        absent = dict.fromkeys(wanted[rows < 0])
        raise InputError(
            f"{where}: the samples have no image named {some(absent, 3)}; "
            f"use their names, which are {some(samples.names, 3)}"
        )
    return torch.from_numpy(rows)


def find(names: np.ndarray, known: np.ndarray, where: str) -> np.ndarray:
    """The position in ``known`` of each of ``names``, or -1.

    An exact match comes first. Failing that, the extension and the kind of slash are ignored, and then the leading
    folders that only one of the two names has. A name with several matches is refused.
    """
    exact = defaultdict(list)
    for row, name in enumerate(known.tolist()):
        exact[name].append(row)
    matches = {name: exact.get(name, []) for name in names.tolist()}
    if inexact := [name for name, rows in matches.items() if not rows]:
        matches |= zip(inexact, _loose_matches(inexact, known), strict=True)
    for name, rows in matches.items():
        if len(rows) > 1:
            raise InputError(
                f"{where}: {quoted(name)} could be any of {some(known[rows], 3)}; give each image its own name"
            )
    owners: dict[int, str] = {}
    for name, rows in matches.items():
        if rows and not _compatible(name, other := owners.setdefault(rows[0], name)):
            found = str(known[rows[0]])
            raise InputError(f"{where}: {some([other, name])} both fit {quoted(found)}; give each image its folder too")
    return np.array([rows[0] if (rows := matches[name]) else -1 for name in names.tolist()], dtype=np.int64)


def _loose_matches(names: list[str], known: np.ndarray) -> Iterable[list[int]]:
    whole, shortened = defaultdict(list), defaultdict(list)
    for row, name in enumerate(known.tolist()):
        full, *tails = _tails(name)
        whole[full].append(row)
        for tail in tails:
            shortened[tail].append(row)
    for name in names:
        full, *tails = _tails(name)
        yield whole.get(full) or shortened.get(full) or next((whole[tail] for tail in tails if tail in whole), [])


def _compatible(name: str, other: str) -> bool:
    """Whether two names can be spellings of one."""
    return name == other or _tails(name)[0] in _tails(other) or _tails(other)[0] in _tails(name)


def _tails(name: str) -> list[str]:
    """``a\\b\\c.jpg`` as ``a/b/c``, ``b/c`` and ``c``."""
    # macOS stores an accent apart from its letter, and tables store the two as one character.
    plain = _SUFFIX.sub("", unicodedata.normalize("NFC", name.strip()))
    parts = [part for part in re.split(r"[/\\]+", plain) if part != "."] or [plain]
    return ["/".join(parts[start:]) for start in range(len(parts))]
