"""The files of models and galleries, which hold only tensors and plain data, and say which format they are in."""

import pickle
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

import torch

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import PathLike, atomic
from qfr_torch.model.migrations import MIGRATIONS

Kind = Literal["model", "gallery"]

FORMAT = len(MIGRATIONS) + 1
LARGEST_MODEL = 2**32


def write(path: PathLike, kind: Kind, content: dict[str, Any]) -> None:
    """Saves ``content`` as a file of this ``kind``, whole or not at all."""
    with atomic(path) as draft, draft.open("wb") as file:
        try:
            torch.save({"kind": kind, "format": FORMAT, **content}, file)
        except RuntimeError as error:
            # When a write fails, as on a full disk, torch goes on to close its archive and complains of that instead.
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None


@contextmanager
def reading(path: PathLike, kind: Kind) -> Iterator[dict[str, Any]]:
    """Yields what :func:`write` saved, in today's format, without running any code that the file may hold.

    If the block finds a key missing or a value of the wrong type, the file is reported as damaged.
    """
    damaged = InputError(f"{path} is damaged, or is not a qfr-torch {kind} file; copy it again or make a new one")
    if not Path(path).is_file():
        raise InputError(f"{path}: no such {kind} file")
    with Path(path).open("rb") as file:
        try:
            content = _load(file, kind)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} holds objects that could run code, so it is refused; it is not a {kind} file"
            ) from error
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, LookupError, OSError) as error:
            raise damaged from error
    if not isinstance(content, dict) or content.get("kind") != kind:
        raise damaged
    if not isinstance(version := content.get("format"), int) or version < 1:
        raise damaged
    if version > FORMAT:
        raise InputError(f"{path} is in format {version}, from a newer version; upgrade qfr-torch to read it")
    try:
        for migration in MIGRATIONS[version - 1 :]:
            content = migration[kind](content)
        yield content
    except InputError as error:
        raise InputError(f"{path}: {error}. A stage from outside qfr-torch must be registered first") from error
    except (LookupError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise damaged from error


def _load(file: IO[bytes], kind: Kind) -> Any:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise zipfile.BadZipFile("it is compressed")
        # No checksum covers this flag, and torch gives a member that has it whatever was in memory.
        if any(member.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY for member in members):
            raise zipfile.BadZipFile("a member is marked as a folder")
        if kind == "model" and sum(member.file_size for member in members) > LARGEST_MODEL:
            raise zipfile.BadZipFile("it is larger than 4 GiB")
        # torch.load does not compare checksums, so a flipped bit would silently change the scores.
        if archive.testzip() is not None:
            raise zipfile.BadZipFile("a checksum is wrong")
    file.seek(0)
    # Never mapped, whatever torch's own setting: the tensors would change, or vanish, with the file.
    return torch.load(file, map_location="cpu", weights_only=True, mmap=False)
