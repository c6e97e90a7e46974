"""Samples in NumPy's own files. Large arrays stay on the disk until they are used."""

import math
import mmap
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, first_line, some
from qfr_torch.data.samples import NUMERIC, TEXT, Samples

MAPPED_BYTES = 64 << 20
"""Arrays of this size and more are mapped. Smaller ones are read, which also verifies an archive's checksum."""

_LOCAL_HEADER = struct.Struct("<26xHH")
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13.


def read_npy(path: Path) -> Samples:
    """Reads a bare (N, d) array of embeddings, or the (d,) embedding of one image."""
    with _reading(path), path.open("rb") as file:
        return Samples(np.atleast_2d(_array(file, "the array", path.stat().st_size, path, 0)))


def read_npz(path: Path) -> Samples:
    """Reads an archive whose keys are the columns of :class:`Samples`; other keys with N rows go to ``extra``."""
    with _reading(path), ZipFile(path) as archive:
        members = {member.filename[:-4]: member for member in archive.infolist() if member.filename.endswith(".npy")}
        unpacked = sum(member.file_size for member in members.values() if member.compress_type != ZIP_STORED)
        if unpacked > limits.ARCHIVE_BYTES:
            raise InputError(f"it unpacks to over {limits.ARCHIVE_BYTES:,} bytes; save it with numpy.savez instead")
        arrays = {}
        for key, member in members.items():
            with archive.open(member) as file:
                arrays[key] = _array(file, repr(key), member.file_size, path, _start(path, member))
        return _samples(arrays)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # zipfile, zlib and NumPy's header parser share no narrower type.
        raise InputError(f"{path} is damaged, or not NumPy's format ({first_line(error)}); save it again") from error


def _start(path: Path, member: ZipInfo) -> int | None:
    """Where the bytes of an uncompressed ``member`` begin in its archive."""
    if member.compress_type != ZIP_STORED:
        return None
    with path.open("rb") as file:
        file.seek(member.header_offset)
        return member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))


def _array(file: IO[bytes], name: str, size: int, path: Path, start: int | None) -> np.ndarray:
    """The array in ``file``, whose ``size`` bytes lie as they are at ``start`` in ``path``, if anywhere."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled objects, which are never loaded; save it as .astype(str) or as floats")
    if file.tell() + math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise InputError(f"{name} is cut short; copy or save the file again")
    if start is not None and size >= MAPPED_BYTES:
        return np.ndarray(shape, dtype, _mapped(path), start + file.tell(), order="F" if fortran else "C")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _mapped(path: Path) -> mmap.mmap:
    """The file as memory that may be written, as torch demands, without the file changing."""
    with path.open("rb") as file:
        if sys.platform == "linux":
            # numpy.memmap reserves room for a copy of the whole file, which Linux refuses if it exceeds the memory.
            return mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def _samples(arrays: dict[str, np.ndarray]) -> Samples:
    columns: dict[str, Any] = {key: arrays.pop(key) for key in (*NUMERIC, *TEXT) if key in arrays}
    if not columns:
        raise InputError(f"it has no key such as 'embeddings' or 'subjects', only [{some(arrays)}]; rename them")
    about = {key: arrays.pop(key).astype(str).ravel() for key in ("feature_names", "embedder") if key in arrays}
    rows = next(iter(columns.values())).shape[:1]
    return Samples(
        **columns,
        feature_names=about.get("feature_names"),
        embedder=" ".join(about.get("embedder", ())) or None,
        extra={key: values for key, values in arrays.items() if values.ndim and values.shape[:1] == rows},
    )
