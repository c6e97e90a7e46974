"""Two-covariance probabilistic LDA."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import Backend, Context, required
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.numerics.codes import Codes, Side
from qfr_torch.numerics.components import LinearMap
from qfr_torch.numerics.moments import discriminant_axes, plda_weights, shrink, within_between
from qfr_torch.numerics.state import Stored, unfitted


class TwoCovariance(Backend):
    r"""PLDA on length-normalised embeddings.

    Along an axis with unit variance within people and :math:`\psi` between them, the log-likelihood ratio is

    .. math:: \frac{\psi}{1 + 2\psi} x y - \frac{\psi^2 (x^2 + y^2)}{2 (1 + \psi)(1 + 2\psi)}
              + \log \frac{1 + \psi}{\sqrt{1 + 2\psi}}.

    Args:
        within_shrinkage, between_shrinkage: How far each covariance moves toward a sphere.
    """

    reads_embeddings = True
    reads_features = False

    def __init__(self, context: Context, within_shrinkage: float = 0.3, between_shrinkage: float = 0.5) -> None:
        super().__init__(context)
        self.within_shrinkage, self.between_shrinkage = within_shrinkage, between_shrinkage
        self.projection = LinearMap()
        self.between = unfitted()

    def stored(self) -> Stored:
        return {"projection": self.projection, "between": self.between}

    @property
    def inner_product(self) -> bool:
        return True

    def fit(self, data: TrainingData, engine: Engine) -> None:
        units = F.normalize(required(data.embeddings).double())
        within, between = within_between(units, data.people)
        variances, axes = discriminant_axes(
            shrink(within, self.within_shrinkage), shrink(between, self.between_shrinkage)
        )
        self.projection.mean, self.projection.axes = units.mean(0).float(), axes.T.float().contiguous()
        self.between = variances.float()

    def as_probes(self, gallery: Codes) -> Codes:
        return {"vector": torch.cat([gallery["vector"][:, :-2], gallery["vector"][:, -2:].flip(1)], 1)}

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        psi = self.between
        scaled = self.projection(F.normalize(required(embeddings))) * plda_weights(psi)
        own = ((psi.log1p() - (2 * psi).log1p() / 2).sum() - scaled.square() @ (psi / (1 + psi)))[:, None] / 2
        tail = [own, torch.ones_like(own)]
        return {"vector": torch.cat([scaled, *(tail if side == "probe" else tail[::-1])], 1)}
