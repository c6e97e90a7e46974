"""Calibrated fusion of several matchers, weighted by quality."""

import torch
from torch import Tensor

from qfr_torch.backends.base import Backend, Context, logistic_loss
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.numerics.codes import Codes, Pairs, Side
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.numerics.state import parameter

_DROPOUT_WEIGHT = 0.02
"""Of the loss with one matcher hidden, beside that with all: a missing score is rare."""
_SLOPE_DECAY = 20.0
"""A slope multiplies a score of several deviations, so the same weight does more there than in a bias."""
_BASE_DECAY = 0.02


class Fusion(Backend):
    r"""The sum, over the matchers that have a score, of :math:`w_k s_k + b_k`.

    :math:`s_k` is in deviations of the matcher's impostor scores. Both :math:`w_k` and :math:`b_k` are linear in the
    features of the probe and of the gallery entry. Training also hides each matcher in turn, so that the rest are
    calibrated without it. A pair that no matcher scored gets NaN.

    Args:
        weight_decay: The strength of the prior on a feature's weights, against one image's evidence. It grows with
            the number of features, so that together they are expected to matter as much as one would alone.
    """

    fuses = True

    def __init__(self, context: Context, weight_decay: float = 0.1) -> None:
        super().__init__(context)
        self.weight_decay = weight_decay
        self.scale = Standardiser()
        self.base = parameter(2, context.matchers)
        self.by_feature = parameter(0)

    def fit(self, data: TrainingData, engine: Engine) -> None:
        matchers = self.context.matchers
        self.scale.fit(data.pairs.scores[~data.pairs.genuine])
        self.by_feature = parameter(2 if self.context.sided else 1, data.features.shape[1], *self.base.shape)
        data = data.thinned(20_000)
        pairs = data.pairs.thinned(4000)
        hidden = torch.arange(len(pairs))[:, None] % matchers == torch.arange(matchers)
        pairs = pairs.scored(pairs.scores.masked_fill(hidden, torch.nan))
        incomplete = data.with_pairs(pairs[pairs.scores.isfinite().any(1)])

        def loss() -> Tensor:
            slopes, biases = self.by_feature.square().sum((0, 1, 3))
            prior = self.by_feature.shape[1] * (_SLOPE_DECAY * slopes + matchers * biases)
            prior = prior + _BASE_DECAY * self.base[0].square().sum()
            fit = logistic_loss(self.score_data(data), data.pairs)
            robustness = logistic_loss(self.score_data(incomplete), incomplete.pairs)
            return fit + _DROPOUT_WEIGHT * robustness + self.weight_decay * prior / len(data.people)

        engine.minimise(self, loss)

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        return {"terms": self.base / 2 + torch.tensordot(features, self.by_feature[0 if side == "probe" else -1], 1)}

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        probe, entry = pairs.probe("terms"), pairs.entry("terms")
        total, scored = probe.new_zeros(()), probe.new_zeros((), dtype=torch.bool)
        for matcher, score in enumerate(scores):
            standard = ((score - self.scale.centre[matcher]) * self.scale.gain[matcher]).to(probe)
            slope, bias = probe[:, matcher] + entry[:, matcher]
            present = ~standard.isnan()
            total, scored = total + torch.addcmul(bias, slope, standard.nan_to_num()) * present, scored | present
        return total.where(scored, torch.nan)
