"""The bilinear back end, as it scores."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import Backend, Context, required
from qfr_torch.backends.bilinear.assessor import Assessor
from qfr_torch.backends.bilinear.caution import Fallback
from qfr_torch.backends.bilinear.fitting import cross_fit
from qfr_torch.backends.bilinear.network import Network, with_side
from qfr_torch.backends.bilinear.pooling import as_templates, pool
from qfr_torch.backends.bilinear.projection import IdentityProjection
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.evidence import Evidence
from qfr_torch.codes import Codes, Pairs, Side, unfitted
from qfr_torch.errors import InputError
from qfr_torch.moments import Standardiser
from qfr_torch.templates import Templates


class Bilinear(Backend):
    r"""The log-likelihood ratio :math:`a_p a_g \langle z_p, z_g \rangle + b_p + b_g + u_p^\top S u_g`.

    :math:`z` is an image's projected direction; :math:`a`, :math:`b` and :math:`u` come from a network on its features
    and traits; :math:`S` is a diagonal of signs. The probe :math:`[a z, b, 1, u]` and the gallery entry
    :math:`[a z, 1, b, S u]` make it one inner product. Behind a black box, or any matcher but the cosine, the
    standardised score stands in for :math:`\langle z_p, z_g \rangle`.

    All four move toward the calibrated raw score as far as an image is unfamiliar, or the fit has not proved itself.

    Args:
        fmr: The false match rate near which the cost weighs errors most.
        weight_decay: The strength of the prior on the network's weights, against one person's evidence.
        steps: How many batches the network trains on.
    """

    reads_embeddings = True
    judges_quality = True
    calibrates_itself = True
    most_parts = 3

    def __init__(self, context: Context, fmr: float = 1e-3, weight_decay: float = 0.2, steps: int = 400) -> None:
        super().__init__(context)
        if not 0 < fmr < 1:
            raise InputError(f"fmr is a fraction between 0 and 1, such as 1e-3, not {fmr}")
        if not weight_decay >= 0 or not isinstance(steps, int) or steps < 1:
            raise InputError(
                f"weight_decay is 0 or more and steps a whole number from 1, not {weight_decay} and {steps}"
            )
        self.fmr, self.weight_decay, self.steps = fmr, weight_decay, steps
        self.projection, self.score_scale = IdentityProjection(), Standardiser()
        self.assessor, self.network, self.fallback = Assessor(), Network(), Fallback()
        self.reliance = unfitted()

    @property
    def inner_product(self) -> bool:
        return self.context.cosine

    @property
    def pools(self) -> bool:
        return self.context.cosine

    def cross_fit(self, evidence: Evidence, parts: Tensor, engine: Engine) -> list[Backend]:
        return [*cross_fit(self, evidence, parts, engine)]

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        units, directions, descriptions = self._project(embeddings, features)
        inputs, familiarity = self.assessor(descriptions)
        return self._codes(units, directions, as_templates(inputs), familiarity * self.reliance, side)

    def pool(self, embeddings: Tensor | None, features: Tensor, templates: Templates, side: Side) -> Codes:
        units, directions, descriptions = self._project(embeddings, features)
        inputs, familiarity = self.assessor(descriptions)
        about = inputs, familiarity * self.reliance, self.assessor.quality(inputs), templates
        return self._codes(pool(units, *about).directions, *pool(directions, *about), side)

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        if self.context.cosine:
            return pairs.dot("vector")
        return pairs.dot("vector").addcmul_(self.standardise(scores[0]) * pairs.probe("slope"), pairs.entry("slope"))

    def quality(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        return self.assessor.quality(self.assessor(self.describe(embeddings, features))[0])

    def trust(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        return self.assessor(self.describe(embeddings, features))[1][:, 0]

    def describe(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        """The features of N images beside the traits of their embeddings."""
        return self._project(embeddings, features)[2]

    def standardise(self, scores: Tensor) -> Tensor:
        """Another matcher's ``scores``, of any precision, in deviations of its impostor scores."""
        return self.score_scale(scores).to(self.score_scale.gain)

    def _project(self, embeddings: Tensor | None, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's unit embedding, direction and description. Behind another matcher the first two are just 1."""
        if not self.context.cosine:
            ones = features.new_ones(features.shape[0], 1)
            return ones, ones, features
        units = F.normalize(required(embeddings))
        directions, traits = self.projection(units, features)
        return units, directions, torch.cat([features, traits], 1)

    def _codes(self, units: Tensor, directions: Tensor, inputs: Tensor, trust: Tensor, side: Side) -> Codes:
        terms = self.network(with_side(inputs, side, self.context.sided))
        raw, raw_bias = self.fallback(units)
        scaled = (raw * (1 - trust)).addcmul_(directions, terms[:, :1].exp() * trust)
        bias, interaction, one = raw_bias.lerp(terms[:, 1:2], trust), terms[:, 2:] * trust, torch.ones_like(trust)
        tail = [bias, one, interaction] if side == "probe" else [one, bias, interaction * self.network.signs]
        if self.context.cosine:
            return {"vector": torch.cat([scaled, *tail], 1)}
        return {"vector": torch.cat(tail, 1), "slope": scaled[:, 0]}
