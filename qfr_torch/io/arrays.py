"""Samples in NumPy's own files. Large arrays stay on the disk until they are used."""

import math
import mmap
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, first_line, quoted
from qfr_torch.data.samples import NUMERIC, TEXT, Samples
from qfr_torch.io.keyed_arrays import from_arrays
from qfr_torch.io.roles import Choices

MAPPED_BYTES = 64 << 20
"""Arrays of this size and more are mapped. Smaller ones are read, which also verifies an archive's checksum."""

_LOCAL_HEADER = struct.Struct("<26xHH")
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13.


def read_npy(path: Path) -> Samples:
    """Reads a bare (N, d) array of embeddings, or the (d,) embedding of one image."""
    return from_arrays(path, {"embeddings": np.atleast_2d(read_array(path))}, None)


def read_array(path: Path) -> np.ndarray:
    """The content of an ``.npy``."""
    with _reading(path), path.open("rb") as file:
        return _array(file, "the array", path.stat().st_size, path, 0)


def read_npz(path: Path, choices: Choices | None = None) -> Samples:
    """Reads an archive of columns, as :func:`from_arrays` takes them, or of a vector for each image's name."""
    with _reading(path), ZipFile(path) as archive:
        members = {member.filename[:-4]: member for member in archive.infolist() if member.filename.endswith(".npy")}
        unpacked = sum(member.file_size for member in members.values() if member.compress_type != ZIP_STORED)
        if unpacked > (most := limits.most_unpacked(path, limits.ARCHIVE_BYTES)):
            raise InputError(f"it unpacks to over {most:,} bytes; save it with numpy.savez instead")
        arrays = {}
        for key, member in members.items():
            with archive.open(member) as file:
                arrays[key] = _array(file, quoted(key), member.file_size, path, _start(path, member))
    shapes = {values.squeeze().shape if values.dtype.kind == "f" else () for values in arrays.values()}
    if len(arrays) > 1 and len(shapes) == 1 == len(shapes.pop()) and not arrays.keys() & {*NUMERIC, *TEXT}:
        by_name = {"names": np.array(list(arrays)), "embeddings": np.stack([*map(np.ravel, arrays.values())])}
        return from_arrays(path, by_name, choices, names_tell=True)
    return from_arrays(path, arrays, choices)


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
        raise InputError(
            f"{name} holds pickled objects, which could run code; if you trust it, load it with allow_pickle=True, and "
            "save numpy.array(that.tolist())"
        )
    if (
        dtype.kind in "US"
        and (length := dtype.itemsize // dtype.alignment) > limits.longest_text(math.prod(shape))
        and shape
    ):
        raise InputError(f"{name} has a name of {length:,} characters, which is over the limit; shorten it")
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
