"""Two-covariance probabilistic LDA."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import Backend, Context, required
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.numerics.codes import Codes, Side
from qfr_torch.numerics.components import LinearMap, leading_axes
from qfr_torch.numerics.moments import Scatter, discriminant_axes, plda_weights, shrink
from qfr_torch.numerics.state import unfitted
from qfr_torch.numerics.subspace import WIDEST


class TwoCovariance(Backend):
    r"""PLDA on length-normalised embeddings, or on their 1,024 leading axes if they have more.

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

    @property
    def inner_product(self) -> bool:
        return True

    @property
    def streams(self) -> bool:
        return True

    def fit(self, data: TrainingData, engine: Engine) -> None:
        units, basis = F.normalize(required(data.embeddings)), None
        if units.shape[1] > WIDEST:
            basis = leading_axes(units, min(WIDEST, len(units)))[1].double().to(engine.device)

        def scatter_of(embeddings: Tensor, people: Tensor) -> Scatter:
            values = F.normalize(embeddings.to(engine.device).double())
            return Scatter.of(values if basis is None else values @ basis.T, people)

        scatter = sum(
            (scatter_of(each.embeddings, each.people) for each in data.more),
            scatter_of(required(data.embeddings), data.people),
        )
        variances, axes = discriminant_axes(
            shrink(scatter.within, self.within_shrinkage), shrink(scatter.between, self.between_shrinkage)
        )
        mean, axes = (each if basis is None else each @ basis.cpu() for each in (scatter.mean, axes.T))
        self.projection.mean, self.projection.axes = mean.float(), axes.float().contiguous()
        self.between = variances.float()

    def as_probes(self, gallery: Codes) -> Codes:
        return {"vector": torch.cat([gallery["vector"][:, :-2], gallery["vector"][:, -2:].flip(1)], 1)}

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        psi = self.between
        scaled = self.projection(F.normalize(required(embeddings))) * plda_weights(psi)
        own = ((psi.log1p() - (2 * psi).log1p() / 2).sum() - scaled.square() @ (psi / (1 + psi)))[:, None] / 2
        tail = [own, torch.ones_like(own)]
        return {"vector": torch.cat([scaled, *(tail if side == "probe" else tail[::-1])], 1)}
