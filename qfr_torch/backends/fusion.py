"""Calibrated fusion of several matchers, weighted by quality."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from qfr_torch.backends.base import Backend, Context, logistic_loss
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.evidence import Evidence
from qfr_torch.codes import Codes, Pairs, Side
from qfr_torch.moments import Standardiser

_DROPOUT_WEIGHT = 0.02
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
        self.base = nn.Parameter(torch.zeros(2, context.matchers))
        self.by_feature = nn.Parameter(torch.empty(0))

    def fit(self, evidence: Evidence, engine: Engine) -> None:
        self.scale.fit(evidence.scores[~evidence.genuine])
        sides = 2 if self.context.sided else 1
        self.by_feature = nn.Parameter(torch.zeros(sides, evidence.features.shape[1], *self.base.shape))
        evidence = evidence.thinned(20_000)
        hidden = evidence.thinned(4000)
        unlucky = torch.arange(len(hidden.scores))[:, None] % self.context.matchers == torch.arange(
            self.context.matchers
        )
        hidden = replace(hidden, scores=hidden.scores.masked_fill(unlucky, torch.nan))
        hidden = hidden.pick(hidden.scores.isfinite().any(1))

        def loss() -> Tensor:
            slopes, biases = self.by_feature.square().sum((0, 1, 3))
            prior = self.by_feature.shape[1] * (_SLOPE_DECAY * slopes + self.context.matchers * biases)
            prior = prior + _BASE_DECAY * self.base[0].square().sum()
            fit = logistic_loss(self.score_evidence(evidence), evidence)
            robustness = logistic_loss(self.score_evidence(hidden), hidden)
            return fit + _DROPOUT_WEIGHT * robustness + self.weight_decay * prior / len(evidence.people)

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
