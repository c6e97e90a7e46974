"""InsightFace's ``.bin`` packs: a pickle of 2N aligned images and N labels, read without running any code."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, first_line, quoted


class Pack(NamedTuple):
    """Encoded ``images``, of which 2i and 2i + 1 are a pair, and the mask (N,) of the ``genuine`` pairs."""

    images: list[bytes]
    genuine: np.ndarray


def is_pack(path: Path) -> bool:
    """Whether ``path`` is a ``.bin`` that begins as a pickle does."""
    if path.suffix.lower() != ".bin" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(1) in (b"\x80", b"(", b"c")


def read_pack(path: Path) -> Pack:
    """Reads a pack that Python 2 or 3 wrote, with or without NumPy's arrays in it."""
    limits.check_limit(path, path.stat().st_size, limits.TABLE_BYTES, "bytes")
    try:
        with path.open("rb") as file:
            images, labels = _Unpickler(file, encoding="bytes").load()
        pack = Pack(
            [each if isinstance(each, bytes) else each.values.tobytes() for each in images],
            np.array(labels.values if isinstance(labels, _Array) else [*map(_label, labels)]).ravel() > 0,
        )
    except InputError as error:
        raise InputError(f"{path} holds {error}, which could run code, so it is refused") from error
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(
            f"{path} is a pickle, but no InsightFace pack of images and labels ({first_line(error)})"
        ) from error
    if len(pack.images) != 2 * len(pack.genuine) or not pack.images:
        raise InputError(f"{path} has {len(pack.images):,} images for {len(pack.genuine):,} pairs; copy it again")
    return pack


def _label(value: Any) -> int:
    return int(value.values.item() if isinstance(value, _Array) else value)


class _Type:
    """Stands in for a NumPy type, which may only be one of plain numbers."""

    def __init__(self, code: str | bytes, *_: Any) -> None:
        self.type = np.dtype(code.decode() if isinstance(code, bytes) else code)
        if self.type.kind not in "buif":
            raise InputError("an array of objects")

    def __setstate__(self, state: Any) -> None:
        self.type = self.type.newbyteorder(">") if state[1] in (">", b">") else self.type


class _Array:
    """Stands in for a NumPy array, whose own constructors trust their arguments."""

    def __init__(self, data: Any = b"", kind: Any = None, *_: Any) -> None:
        self.values = np.frombuffer(data, kind.type) if isinstance(kind, _Type) else np.empty(0)

    def __setstate__(self, state: Any) -> None:
        self.values = _Array(state[-1], state[-3]).values


_STAND_INS = {
    "dtype": _Type,
    "ndarray": _Array,
    "_reconstruct": lambda *_: _Array(),
    "_frombuffer": _Array,
    "scalar": lambda kind, data: _Array(data, kind),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: str.encode(text, "latin-1")  # Python 3 writes bytes so, under protocol 2.
        if module.partition(".")[0] == "numpy" and name in _STAND_INS:
            return _STAND_INS[name]
        raise InputError(quoted(f"{module}.{name}"))
