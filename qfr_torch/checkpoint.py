"""Files that hold only tensors and plain data, and say which format they are in."""

import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from qfr_torch.errors import InputError
from qfr_torch.files import PathLike, atomic

FORMAT = 1
LARGEST_MODEL = 2**32


def write(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Saves ``content`` as a file of this ``kind``, whole or not at all."""
    with atomic(path) as draft, draft.open("wb") as file:
        torch.save({"kind": kind, "format": FORMAT, **content}, file)


def read(path: PathLike, kind: str) -> dict[str, Any]:
    """Loads what :func:`write` saved, without running any code that the file may hold."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such {kind} file")
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise zipfile.BadZipFile("it is compressed")
            if kind == "model" and sum(member.file_size for member in members) > LARGEST_MODEL:
                raise zipfile.BadZipFile("it is larger than 4 GiB")
            # torch.load does not compare checksums, so a flipped bit would silently change the scores.
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=kind != "model")
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds objects that could run code, so it is refused; it is not a {kind} file"
        ) from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, KeyError, IndexError, OSError) as error:
        raise damaged(path, kind) from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int) or content.get("kind") != kind:
        raise damaged(path, kind)
    if content["format"] > FORMAT:
        raise InputError(f"{path} is in format {content['format']}, from a newer version; upgrade qfr-torch to read it")
    return content


def damaged(path: PathLike, kind: str) -> InputError:
    """The error for a file that cannot be what it should."""
    return InputError(f"{path} is damaged, or is not a qfr-torch {kind} file; copy it again or make a new one")


def restore(module: nn.Module, state: dict[str, Tensor]) -> None:
    """Gives an unfitted ``module`` the tensors in ``state``. Unlike ``load_state_dict``, it takes their shapes too."""
    if state.keys() != module.state_dict().keys():
        raise KeyError("the tensors are not those of this method")
    for key, value in state.items():
        path, _, name = key.rpartition(".")
        owner = module.get_submodule(path)
        setattr(owner, name, nn.Parameter(value) if isinstance(getattr(owner, name), nn.Parameter) else value)
