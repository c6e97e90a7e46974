"""Checking a path from the user, and writing a file so that it is whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from qfr_torch.base.errors import InputError

PathLike = str | os.PathLike[str]


def existing(path: PathLike, *, folder_too: bool = False) -> Path:
    """``path``, once it is known to be a file that can be read."""
    found = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises on a name such as "~draft.csv")
    if not os.access(found, os.F_OK):
        raise InputError(f"{found}: no such file or folder; check the path")
    if not os.access(found, os.R_OK):
        raise InputError(f"{found}: permission to read it is denied; check its owner and mode")
    if not (found.is_file() or (folder_too and found.is_dir())):
        raise InputError(f"{found} is not a regular file; name one")
    return found


def is_file(path: Path) -> bool:
    """Whether there is a file at ``path``, which may be too long or lead through a folder that cannot be entered."""
    return os.path.isfile(path)  # noqa: PTH113 (pathlib raises on those)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yields a hidden path to write, which takes the name ``path`` only if the block ends well."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}.partial")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def distinct_stems(files: list[Path]) -> tuple[str, ...]:
    """The files' stems, with their folders or else their numbers where the stems are the same."""
    stems = [Path(file.name.removesuffix(".gz")).stem for file in files]
    nested = [f"{file.absolute().parent.name}/{stem}" for file, stem in zip(files, stems, strict=True)]
    numbered = [f"{stem}-{number}" for number, stem in enumerate(stems, start=1)]
    return tuple(next(names for names in (stems, nested, numbered) if len(set(names)) == len(files)))
