"""The gradient direction metrics (Sadeghi and Kittler 2006, Eq. 3–5), without a P × M × d tensor."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.matchers.base import Matcher, row_blocks
from qfr_torch.matchers.similarity import as_difference_product, as_entry
from qfr_torch.numerics.codes import Codes, Pairs, join
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.moments import covariance, inverse_root, shrink
from qfr_torch.numerics.product import product
from qfr_torch.numerics.state import unfitted

_SIGMAS = (1.0, 1.5, 2.0, 3.0, 4.5, 7.0, 10.0)
"""The choices of σ, as multiples of the data's standard deviation."""


class RivalMatcher(Matcher):
    """A matcher that reads a template against its rivals: the other clients, or else the training people."""

    whole_gallery = True
    multiplied = ("along", "length")

    def __init__(self) -> None:
        super().__init__()
        self.training_templates = unfitted()

    def fit(self, embeddings: Tensor, people: Tensor) -> None:
        self.training_templates = group_means(embeddings, people).means

    def rivals(self, gallery: Tensor, clients: bool) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct rivals (M, d), how often each stands (M,), and each entry's place (G,) among them or −1."""
        if clients and len(gallery) > 1:
            # A template enrolled twice adds nothing to its own gradient, so its copies must be left out together.
            key = gallery.detach().double() * torch.arange(1, gallery.shape[1] + 1, device=gallery.device).float().sin()
            _, places, copies = key.sum(1).unique(return_inverse=True, return_counts=True)
            if len(copies) > 1:
                first = torch.empty_like(copies).scatter_(0, places, torch.arange(len(places), device=places.device))
                return gallery[first], copies, places
        if len(self.training_templates) < 2:
            raise InputError("a gradient direction needs rivals: give two different templates or more")
        rivals = self.training_templates.to(gallery)
        return rivals, rivals.new_ones(len(rivals)), torch.full((len(gallery),), -1, device=gallery.device)


class GradientDirection(RivalMatcher):
    r"""Minus :math:`|(x - \mu_i)^\top \nabla| / \|\nabla\|`, for :math:`\nabla = \sum_{j \ne i} p(x|j)(\mu_j - \mu_i)`.

    The gradient (Eq. 5) is parallel to :math:`c - \mu_i`, where :math:`c` is the mean of all rivals weighted by
    :math:`p(x|j)`, so matrix products give every score. For the rival of greatest weight that difference cancels, and
    its score is computed apart, from the mean of the others.

    Args:
        sigma: The standard deviation of :math:`p(x|j)`. If ``None``, training chooses it on development data.
    """

    def __init__(self, sigma: float | None = None) -> None:
        super().__init__()
        if sigma is not None and not sigma > 0:
            raise InputError(f"sigma is a standard deviation and must be positive, not {sigma}")
        self.sigma = sigma

    def choices(self, embeddings: Tensor) -> list[dict[str, float]]:
        spread = float(self.whiten(embeddings).var(0).mean().sqrt())
        return [] if self.sigma else [{"sigma": factor * spread} for factor in _SIGMAS]

    def whiten(self, vectors: Tensor) -> Tensor:
        r"""Multiplies by :math:`\Sigma^{-1/2}`, which is the identity here."""
        return vectors

    def prepare(self, gallery: Tensor, clients: bool) -> tuple[Codes, Codes]:
        rivals, copies, places = self.rivals(gallery, clients)
        centre = rivals.mean(0)
        templates, rivals = self.whiten(gallery - centre), self.whiten(rivals - centre)
        entries = {"along": as_entry(templates), "length": as_entry(self.whiten(templates)), "rival": places}
        return entries, {"centre": centre, "rivals": rivals, "copies": copies.to(gallery)}

    def encode(self, probes: Tensor, shared: Codes) -> Codes:
        if self.sigma is None:
            raise InputError("sigma is not set: pass it, or let training choose it")
        rivals, variance = shared["rivals"], self.sigma**2
        keys = torch.cat([rivals, variance * shared["copies"].log()[:, None] - as_entry(rivals)[:, -1:] / 2], 1)
        transposed = rivals.T.contiguous()
        blocks = []
        for rows in row_blocks(len(probes), len(rivals)):
            centred = self.whiten(probes[rows] - shared["centre"])
            closeness = product(F.pad(centred, (0, 1), value=1), keys)
            highest, top = closeness.max(1, keepdim=True)
            closeness.scatter_(1, top, -torch.inf)
            second = closeness.detach().amax(1, keepdim=True)
            # Weights under e^-60 change nothing, and would slow the product down as subnormal numbers.
            weights = ((closeness - second) / variance).clamp_min_(-60).exp_()
            total = weights.sum(1, keepdim=True)
            nearest = rivals[top[:, 0]]
            away = product(weights, transposed) / total - nearest
            mean = nearest + away * ((second - highest) / variance + total.log()).sigmoid()
            direction = self.whiten(mean)
            blocks.append(
                {
                    "along": as_difference_product(centred, mean),
                    "length": as_difference_product(direction, direction),
                    "rival": top[:, 0],
                    "apart": _distance(torch.linalg.vecdot(centred - nearest, away), self.whiten(away).square().sum(1)),
                }
            )
        return join(blocks)

    def compare(self, pairs: Pairs) -> Tensor:
        distances = _distance(pairs.dot("along"), pairs.dot("length"))
        return torch.where(pairs.probe("rival") == pairs.entry("rival"), pairs.probe("apart"), distances).neg_()


class GeneralisedGradientDirection(GradientDirection):
    r"""Eq. 4, whose :math:`\Sigma` is the world set's total covariance, times ``sigma`` squared."""

    def __init__(self, sigma: float | None = None) -> None:
        super().__init__(sigma)
        self.whitening = unfitted()

    def fit(self, embeddings: Tensor, people: Tensor) -> None:
        super().fit(embeddings, people)
        self.whitening = inverse_root(shrink(covariance(embeddings.double()), 1e-12)).to(embeddings)

    def whiten(self, vectors: Tensor) -> Tensor:
        return product(vectors, self.whitening.to(vectors))


class ApproximateGradientDirection(RivalMatcher):
    """Eq. 3 along the line from each template to the mean of its nearest rivals.

    Args:
        neighbours: How many rivals. If ``None``, training chooses it on development data.
    """

    def __init__(self, neighbours: int | None = None) -> None:
        super().__init__()
        if neighbours is not None and neighbours < 1:
            raise InputError(f"neighbours must be 1 or more, not {neighbours}")
        self.neighbours = neighbours

    def choices(self, embeddings: Tensor) -> list[dict[str, float]]:
        return [] if self.neighbours else [{"neighbours": count} for count in (1, 2, 4, 8, 16, 32, 64)]

    def prepare(self, gallery: Tensor, clients: bool) -> tuple[Codes, Codes]:
        if self.neighbours is None:
            raise InputError("neighbours is not set: pass it, or let training choose it")
        rivals, _, places = self.rivals(gallery, clients)
        centre = rivals.mean(0)
        templates, rivals = gallery - centre, rivals - centre
        keys, numbers = as_entry(rivals), torch.arange(len(rivals), device=rivals.device)
        count = min(self.neighbours, len(rivals) - int((places >= 0).any()))
        means = []
        for rows in row_blocks(len(templates), len(rivals)):
            squares = product(as_difference_product(templates[rows], templates[rows]), keys)
            nearest = squares.masked_fill(places[rows, None] == numbers, torch.inf).topk(count, largest=False).indices
            means.append(F.embedding_bag(nearest, rivals, mode="mean"))
        directions = F.normalize(torch.cat(means) - templates, eps=1e-30)
        offsets = torch.linalg.vecdot(templates, directions)[:, None]
        return {"along": torch.cat([directions, -offsets], 1)}, {"centre": centre}

    def encode(self, probes: Tensor, shared: Codes) -> Codes:
        return {"along": F.pad(probes - shared["centre"], (0, 1), value=1)}

    def compare(self, pairs: Pairs) -> Tensor:
        return -pairs.dot("along").abs_()


def _distance(along: Tensor, squared_length: Tensor) -> Tensor:
    """Eq. 3. Rounding may leave a squared length at or below zero, and its size then keeps the ratio finite."""
    return (along * squared_length.abs_().clamp_min_(1e-30).rsqrt_()).abs_()
