"""No back end: a matcher's own score."""

import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import Backend, Context, required
from qfr_torch.numerics.codes import Codes, Pairs, Side


class Raw(Backend):
    """Passes the matcher's score through."""

    calibrated = False
    learns = False
    reads_features = False

    @property
    def inner_product(self) -> bool:
        return self.context.cosine

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        return {"vector": F.normalize(required(embeddings), eps=1e-30)} if self.inner_product else {}

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        return super().compare(scores, pairs) if self.inner_product else scores[0]


class MatcherScore(Backend):
    """Passes on the score of the matcher with the number ``matcher``, so that a front end can be judged alone."""

    calibrated = False
    learns = False

    def __init__(self, matcher: int = 0) -> None:
        super().__init__(Context(cosine=False))
        self.matcher = matcher

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        return scores[self.matcher]
