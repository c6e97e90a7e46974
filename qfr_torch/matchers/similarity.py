"""Matchers that look at the two embeddings alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.codes import Codes, Pairs
from qfr_torch.matchers.base import Matcher


class Cosine(Matcher):
    r"""The signed cosine, :math:`x^\top \mu / (\|x\| \|\mu\|)`."""

    def encode(self, probes: Tensor, context: Codes) -> Codes:
        return {"unit": F.normalize(probes, eps=1e-30)}

    def compare(self, pairs: Pairs) -> Tensor:
        return pairs.dot("unit")


class NormalisedCorrelation(Cosine):
    """The absolute cosine (Sadeghi and Kittler 2006, Eq. 2)."""

    def compare(self, pairs: Pairs) -> Tensor:
        return super().compare(pairs).abs_()


class Euclidean(Matcher):
    r"""Minus the distance :math:`\|x - \mu\|` (Sadeghi and Kittler 2006, Eq. 1)."""

    def prepare(self, gallery: Tensor, clients: bool) -> tuple[Codes, Codes]:
        # The square is expanded, so data far from the origin would cancel unless it is centred.
        centre = gallery.mean(0)
        return {"square": as_entry(gallery - centre)}, {"centre": centre}

    def encode(self, probes: Tensor, context: Codes) -> Codes:
        centred = probes - context["centre"]
        return {"square": as_difference_product(centred, centred)}

    def compare(self, pairs: Pairs) -> Tensor:
        return -pairs.dot("square").clamp_min(0).sqrt()


def as_difference_product(first: Tensor, second: Tensor) -> Tensor:
    r"""Vectors whose inner product with :func:`as_entry` of :math:`\mu` is :math:`(a - \mu)^\top (b - \mu)`."""
    constant = torch.linalg.vecdot(first, second)[:, None]
    return torch.cat([-(first + second), constant, torch.ones_like(constant)], 1)


def as_entry(templates: Tensor) -> Tensor:
    """The gallery's side of :func:`as_difference_product`."""
    square = templates.square().sum(1, keepdim=True)
    return torch.cat([templates, torch.ones_like(square), square], 1)
