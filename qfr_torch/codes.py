"""What the stages pass to each other: tensors with one row an image, and pairs of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from qfr_torch.scoring.product import product

Codes = dict[str, Tensor]
Side = Literal["probe", "gallery"]
SIDES: tuple[Side, Side] = ("probe", "gallery")


def take(codes: Codes, rows: slice | Tensor) -> Codes:
    """The given rows of each code."""
    if isinstance(rows, slice):
        return {key: code[rows] for key, code in codes.items()}
    return {key: code.index_select(0, rows.to(code.device)) for key, code in codes.items()}


def join(parts: Sequence[Codes]) -> Codes:
    """The rows of ``parts`` one after another."""
    return parts[0] if len(parts) == 1 else {key: torch.cat([part[key] for part in parts]) for key in parts[0]}


def fill(parts: Iterable[Codes], count: int) -> Codes:
    """:func:`join` for ``count`` rows in all, without ever holding the parts and the whole at once."""
    whole: Codes = {}
    start = 0
    for part in parts:
        stop = start + len(next(iter(part.values())))
        if stop - start == count:
            return part
        whole = whole or {key: allocate((count, *code.shape[1:]), code) for key, code in part.items()}
        for key, code in part.items():
            whole[key][start:stop] = code
        start = stop
    return whole


def allocate(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """An empty tensor of the type and on the device of ``like``."""
    if like.is_cpu and all(shape):
        # NumPy asks the kernel for huge pages, which makes filling a large tensor several times cheaper.
        return torch.from_numpy(np.empty(math.prod(shape) * like.element_size(), np.uint8)).view(like.dtype).view(shape)
    return like.new_empty(shape)


def spans(count: int, step: int, start: int = 0) -> list[slice]:
    """Slices of at most ``step`` that cover ``start`` to ``count``."""
    return [slice(first, min(first + step, count)) for first in range(start, count, step)]


def unfitted() -> Tensor:
    """A buffer whose value, and shape, come from fitting or from a checkpoint."""
    return nn.Buffer(torch.empty(0))


@dataclass(frozen=True)
class Pairs:
    """Probes against gallery entries, so that one formula serves both a tile and a list.

    Attributes:
        crossed: Whether every probe meets every entry, giving (P, G), or row meets row, giving (N,).
        job: How many pairs the whole job has, which decides whether a kernel is worth compiling.
    """

    probes: Codes
    gallery: Codes
    crossed: bool
    job: int = 0

    def dot(self, key: str) -> Tensor:
        """The inner products of the two sides' vectors ``key``."""
        probes, gallery = self.probes[key], self.gallery[key]
        return product(probes, gallery) if self.crossed else torch.linalg.vecdot(probes, gallery)

    def probe(self, key: str) -> Tensor:
        """The probes' code (P, ...) as (..., P, 1), or as (..., N), to broadcast against the scores."""
        code = self.probes[key].movedim(0, -1).contiguous()
        return code.unsqueeze(-1) if self.crossed else code

    def entry(self, key: str) -> Tensor:
        """The gallery's code (G, ...) as (..., 1, G), or as (..., N)."""
        code = self.gallery[key].movedim(0, -1).contiguous()
        return code.unsqueeze(-2) if self.crossed else code
