"""Matchers that look at the two embeddings alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.matchers.base import Matcher
from qfr_torch.numerics.codes import Codes, Pairs

_CLOSE = 1e-2
"""A squared distance under this share of the probe's squared length has lost over two of its seven digits."""


class Cosine(Matcher):
    r"""The signed cosine, :math:`x^\top \mu / (\|x\| \|\mu\|)`."""

    multiplied = ("unit",)

    def encode(self, probes: Tensor, shared: Codes) -> Codes:
        return {"unit": F.normalize(probes, eps=1e-30)}

    def compare(self, pairs: Pairs) -> Tensor:
        return pairs.dot("unit")


class NormalisedCorrelation(Cosine):
    """The absolute cosine (Sadeghi and Kittler 2006, Eq. 2)."""

    def compare(self, pairs: Pairs) -> Tensor:
        return super().compare(pairs).abs_()


class Euclidean(Matcher):
    r"""Minus the distance :math:`\|x - \mu\|` (Sadeghi and Kittler 2006, Eq. 1).

    A tile expands the square into a product, which cancels where two vectors are close. A CPU subtracts those few
    pairs directly. A GPU multiplies in float64 instead, since finding them would make it wait for the host.
    """

    def prepare(self, gallery: Tensor, clients: bool) -> tuple[Codes, Codes]:
        centre = gallery.mean(0).to(gallery.dtype if gallery.is_cpu else torch.float64)
        return {"square": as_entry(gallery - centre), "point": gallery}, {"centre": centre}

    def encode(self, probes: Tensor, shared: Codes) -> Codes:
        centred = probes - shared["centre"]
        return {"square": as_difference_product(centred, centred), "point": probes, "size": centred.square().sum(1)}

    def compare(self, pairs: Pairs) -> Tensor:
        probes, gallery = pairs.probes["point"], pairs.gallery["point"]
        if not pairs.crossed:
            return -(probes - gallery).norm(dim=1)
        squares = pairs.dot("square")
        if squares.is_cpu:
            limits = _CLOSE * pairs.probe("size")
            rows = (squares.amin(1, keepdim=True) <= limits).nonzero()[:, 0]
            for close in (squares[rows] <= limits[rows]).nonzero().split(4096):
                first, second = rows[close[:, 0]], close[:, 1]
                squares[first, second] = (probes[first] - gallery[second]).square().sum(1)
        return -squares.clamp_min(0).sqrt().to(probes)


def as_difference_product(first: Tensor, second: Tensor) -> Tensor:
    r"""Vectors whose inner product with :func:`as_entry` of :math:`\mu` is :math:`(a - \mu)^\top (b - \mu)`."""
    constant = torch.linalg.vecdot(first, second)[:, None]
    return torch.cat([-(first + second), constant, torch.ones_like(constant)], 1)


def as_entry(templates: Tensor) -> Tensor:
    """The gallery's side of :func:`as_difference_product`."""
    square = templates.square().sum(1, keepdim=True)
    return torch.cat([templates, torch.ones_like(square), square], 1)
