"""The bilinear back end."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy

from torch import Tensor

from qfr_torch.backends.base import Backend, Context, required
from qfr_torch.backends.bilinear.adaptation import has_drifted, of_population, reproject
from qfr_torch.backends.bilinear.encoder import BilinearEncoder
from qfr_torch.backends.bilinear.fitting import cross_fit
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.findings import Assessment
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.base.errors import InputError
from qfr_torch.data.templates import Templates
from qfr_torch.metrics.summary import DEFAULT_FMR
from qfr_torch.numerics.codes import Codes, Pairs, Side


class Bilinear(Backend):
    r"""The log-likelihood ratio :math:`a_p a_g \langle z_p, z_g \rangle + b_p + b_g + u_p^\top S u_g`.

    :math:`z` is an image's projected direction; :math:`a`, :math:`b` and :math:`u` come from a network on its features
    and traits; :math:`S` is :math:`-I`. The probe :math:`[a z, b, 1, u]` and the gallery entry
    :math:`[a z, 1, b, S u]` make it one inner product. Behind a black box, or any matcher but the cosine, the
    standardised score stands in for :math:`\langle z_p, z_g \rangle`.

    All four move toward the calibrated raw score as far as an image is unfamiliar, or the fit has not proved itself.

    Args:
        fmr: The false match rate near which the cost weighs errors most.
        weight_decay: The strength of the prior on the network's weights, against one person's evidence.
        steps: How many batches the network trains on.
    """

    reads_embeddings = True
    calibrates_itself = True
    most_parts = 3

    def __init__(self, context: Context, fmr: float = DEFAULT_FMR, weight_decay: float = 0.2, steps: int = 400) -> None:
        super().__init__(context)
        if not weight_decay >= 0 or steps < 1:
            raise InputError(f"weight_decay is 0 or more and steps 1 or more, not {weight_decay} and {steps}")
        self.fmr, self.weight_decay, self.steps = fmr, weight_decay, steps
        self.encoder = BilinearEncoder(context)

    @property
    def inner_product(self) -> bool:
        return self.context.cosine

    @property
    def pools(self) -> bool:
        return self.context.cosine

    @property
    def streams(self) -> bool:
        return self.context.cosine

    @property
    def adapts(self) -> bool:
        return self.context.cosine

    def cross_fit(self, data: TrainingData, parts: Tensor, engine: Engine) -> Sequence[Backend]:
        options = self.fmr, self.weight_decay, self.steps
        self.encoder, held_out = cross_fit(self.context, data, parts, engine, *options)
        return [self._with(encoder) for encoder in held_out]

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        return self.encoder(embeddings, features, side)[0]

    def encode_and_assess(self, embeddings: Tensor | None, features: Tensor, side: Side) -> tuple[Codes, Assessment]:
        return self.encoder(embeddings, features, side)

    def as_probes(self, gallery: Codes) -> Codes:
        return self.encoder.as_probes(gallery)

    def pool(
        self, embeddings: Tensor | None, features: Tensor, templates: Templates, side: Side
    ) -> tuple[Codes, Assessment]:
        return self.encoder.pool(embeddings, features, templates, side)

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        if self.context.cosine:
            return pairs.dot("vector")
        standard = self.encoder.standardise(scores[0])
        return pairs.dot("vector").addcmul_(standard * pairs.probe("slope"), pairs.entry("slope"))

    @property
    def judges_quality(self) -> bool:
        weights = self.encoder.assessor.quality_weights
        return not weights.numel() or bool(weights.any())

    def quality(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        if not self.judges_quality:
            raise InputError("too few people came twice for this model to learn what quality is; train on repeats")
        return self.encoder.assessor.quality(self.encoder.assess(embeddings, features)[0])

    def has_drifted(self, embeddings: Tensor | None, features: Tensor) -> bool:
        return has_drifted(self.encoder, required(embeddings), features)

    def adapted(
        self, embeddings: Tensor | None, features: Tensor, people: Tensor, parts: Tensor, ignored: list[int]
    ) -> tuple[Backend, Sequence[Backend]]:
        encoder, held_out = reproject(self.encoder, required(embeddings), features, people, parts, ignored)
        return self._with(encoder), [self._with(each) for each in held_out]

    def of_population(
        self, embeddings: Tensor | None, features: Tensor, parts: Tensor
    ) -> tuple[Backend, Sequence[Backend]]:
        if not self.context.cosine:
            return super().of_population(embeddings, features, parts)
        encoder, held_out = of_population(self.context, required(embeddings), features, parts)
        return self._with(encoder), [self._with(each) for each in held_out]

    def _with(self, encoder: BilinearEncoder) -> Bilinear:
        copy = deepcopy(self)
        copy.encoder = encoder
        return copy
