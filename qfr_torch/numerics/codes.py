"""A stage's codes, which are what it computes once for each image, and pairs of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import torch
from torch import Tensor

from qfr_torch.numerics.blocks import take_rows
from qfr_torch.numerics.product import product, split, split_product, unit_of

Codes = dict[str, Tensor]
"""Tensors with one row an image. A stage names its own. Only an inner product's ``vector`` is read elsewhere."""

Side = Literal["probe", "gallery"]
SIDES: tuple[Side, Side] = ("probe", "gallery")
_SPLIT, _UNIT = "/split", "/unit"


def take(codes: Codes, rows: slice | Tensor) -> Codes:
    """The given rows of each code."""
    return {key: take_rows(code, rows) for key, code in codes.items()}


def with_splits(codes: Codes, keys: Iterable[str], side: Side, small: bool = False) -> Codes:
    """``codes``, with those of ``keys`` also split for the tensor cores, which :meth:`Pairs.dot` then uses.

    Codes that are known to be ``small`` enough are not scaled, which spares the scores a pass.
    """
    more = {}
    for key in keys:
        if (vectors := codes.get(key)) is not None and vectors.dtype == torch.float32:
            if not small:
                more[key + _UNIT] = unit_of(vectors).expand(len(vectors))
            more[key + _SPLIT] = split(vectors if small else vectors / more[key + _UNIT][0], side == "probe")
    return codes | more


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

    def dot(self, key: str, out: Tensor | None = None) -> Tensor:
        """The inner products of the two sides' vectors ``key``, in ``out`` if that is given."""
        probes, gallery = self.probes, self.gallery
        if not self.crossed:
            return torch.linalg.vecdot(probes[key], gallery[key], out=out)
        if key + _SPLIT not in probes or key + _SPLIT not in gallery:
            return product(probes[key], gallery[key], out)
        scores = split_product(probes[key + _SPLIT], gallery[key + _SPLIT], out)
        units = [side[key + _UNIT][0] for side in (probes, gallery) if key + _UNIT in side]
        return scores.mul_(reduce(torch.mul, units)) if units else scores

    def probe(self, key: str) -> Tensor:
        """The probes' code (P, ...) as (..., P, 1), or as (..., N), to broadcast against the scores."""
        code = self.probes[key].movedim(0, -1).contiguous()
        return code.unsqueeze(-1) if self.crossed else code

    def entry(self, key: str) -> Tensor:
        """The gallery's code (G, ...) as (..., 1, G), or as (..., N)."""
        code = self.gallery[key].movedim(0, -1).contiguous()
        return code.unsqueeze(-2) if self.crossed else code
