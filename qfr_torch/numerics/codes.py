"""A stage's codes, which are what it computes once for each image, and pairs of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from qfr_torch.numerics.blocks import take_rows
from qfr_torch.numerics.product import product

Codes = dict[str, Tensor]
"""Tensors with one row an image. A stage names its own. Only an inner product's ``vector`` is read elsewhere."""

Side = Literal["probe", "gallery"]
SIDES: tuple[Side, Side] = ("probe", "gallery")


def take(codes: Codes, rows: slice | Tensor) -> Codes:
    """The given rows of each code."""
    return {key: take_rows(code, rows) for key, code in codes.items()}


def join(parts: Sequence[Codes]) -> Codes:
    """The rows of ``parts`` one after another."""
    return parts[0] if len(parts) == 1 else {key: torch.cat([part[key] for part in parts]) for key in parts[0]}


@dataclass(frozen=True)
class Pairs:
    """One stage's codes of some probes and gallery entries, so that one formula serves both a tile and a list.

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
