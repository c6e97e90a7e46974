"""No back end: the matcher's own score."""

import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import Backend, required
from qfr_torch.codes import Codes, Pairs, Side


class Raw(Backend):
    """Passes the matcher's score through."""

    calibrated = False
    learns = False

    @property
    def inner_product(self) -> bool:
        return self.context.cosine

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        return {"vector": F.normalize(required(embeddings), eps=1e-30)} if self.inner_product else {}

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        return super().compare(scores, pairs) if self.inner_product else scores[0]
