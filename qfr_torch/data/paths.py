"""Where a path from the user enters."""

import os
from pathlib import Path

from qfr_torch.errors import InputError
from qfr_torch.files import PathLike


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


def first_line(error: BaseException) -> str:
    """A library's own account of ``error``, cut to fit in a one-line message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]
