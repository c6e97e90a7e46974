"""Working on a large array one block at a time."""

import math

import numpy as np
import torch
from torch import Tensor


def spans(count: int, step: int, start: int = 0) -> list[slice]:
    """Slices of at most ``step`` that cover ``start`` to ``count``."""
    return [slice(first, min(first + step, count)) for first in range(start, count, step)]


def allocate(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """An empty tensor of the type and on the device of ``like``, for a large result."""
    if like.is_cpu and all(shape):
        # NumPy asks the kernel for huge pages, which makes filling a large tensor several times cheaper.
        return torch.from_numpy(np.empty(math.prod(shape) * like.element_size(), np.uint8)).view(like.dtype).view(shape)
    return like.new_empty(shape)


def take_rows(values: Tensor, rows: slice | Tensor) -> Tensor:
    """A slice of ``values`` (N, ...), or the rows with the given numbers, which may be on any device."""
    return values[rows] if isinstance(rows, slice) else values.index_select(0, rows.to(values.device))


def to_host(*tensors: Tensor) -> list[np.ndarray]:
    """Small ``tensors`` as float64 arrays, with one wait for all of those that are on a GPU."""
    away = [tensor.flatten().double() for tensor in tensors if not tensor.is_cpu]
    fetched = iter(
        torch.cat([each.to(away[0]) for each in away]).cpu().split([len(each) for each in away]) if away else ()
    )
    return [
        (tensor if tensor.is_cpu else next(fetched)).numpy().astype(np.float64).reshape(tensor.shape)
        for tensor in tensors
    ]


def apart_from(other: Tensor, values: Tensor) -> Tensor:
    """``values``, copied if they share their memory with ``other``."""
    return values.clone() if values.untyped_storage().data_ptr() == other.untyped_storage().data_ptr() else values
