"""Confidence-based gating (Sadeghi and Kittler 2006, Section 3)."""

import torch
from torch import Tensor

from qfr_torch.backends.base import Backend, Context
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.findings import Diagnosis
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.data.pairs import PairList
from qfr_torch.metrics.rates import eer_threshold
from qfr_torch.numerics.codes import Pairs
from qfr_torch.numerics.moments import Standardiser, log_normal
from qfr_torch.numerics.state import unfitted

_CERTAIN = -1e3
"""A log-probability of error below which experts count as equally sure."""
_NARROWEST = 0.05


class Gating(Backend):
    r"""The margin over its threshold of the expert least likely to be wrong, by Eq. 6:

    .. math:: p_e(s) = p_e(s|C)\, p_e(C) + p_e(s|I)\, p_e(I).

    The densities are Gaussians fitted to each expert's false rejections and false acceptances. Margins are in standard
    deviations of the expert's scores, so that the densities are comparable. The degenerate cases:

    - A kind of error that never happened has no term, so an expert that never erred is preferred to any that did.
    - Among experts with no chance of error, the widest margin wins.
    - A Gaussian is at least 0.05 wide, which covers a single error and tied ones.
    - An expert without a score, or with a constant one, is passed over; with no other the result is NaN.
    """

    calibrated = False
    fuses = True
    reads_features = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.scale = Standardiser()
        self.error_rate, self.error_mean, self.error_deviation = unfitted(), unfitted(), unfitted()

    def fit(self, data: TrainingData, engine: Engine) -> None:
        genuine, scores = data.pairs.genuine, data.pairs.scores
        self.scale.fit(scores)
        thresholds = [eer_threshold(column[genuine], column[~genuine]) for column in scores.T]
        self.scale.centre = self.scale.centre.new_tensor(thresholds)
        margins = self.margins(list(scores.T))
        classes = torch.stack([genuine, ~genuine])[:, None] & margins.isfinite()
        wrong = classes & ((margins >= 0) != genuine)
        errors = margins.where(wrong, torch.nan)
        mean = errors.nanmean(-1, keepdim=True)
        self.error_rate = wrong.sum(-1).float() / classes.sum(-1).clamp_min(1)
        self.error_mean = mean[..., 0].nan_to_num()
        self.error_deviation = (errors - mean).square().nanmean(-1).sqrt().nan_to_num().clamp_min(_NARROWEST)

    def margins(self, scores: list[Tensor]) -> Tensor:
        """Each expert's margin (K, ...) over its threshold."""
        experts = zip(scores, self.scale.centre, self.scale.gain.where(self.scale.gain > 0, torch.nan), strict=True)
        return torch.stack([((score - threshold) * gain).to(gain.dtype) for score, threshold, gain in experts])

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        margins = self.margins(scores)
        chosen, least = torch.full_like(margins[0], torch.nan), torch.full_like(margins[0], torch.inf)
        for expert, margin in enumerate(margins):
            rejection, acceptance = (
                log_normal(margin, mean[expert], deviation[expert], rate[expert].log())
                for rate, mean, deviation in zip(self.error_rate, self.error_mean, self.error_deviation, strict=True)
            )
            risk = torch.logaddexp(rejection, acceptance)
            risk = torch.where(risk < _CERTAIN, _CERTAIN - margin.abs(), risk)
            chosen, least = torch.where(risk < least, margin, chosen), torch.fmin(risk, least)
        return chosen

    def diagnose(self, features: Tensor, pairs: PairList) -> Diagnosis:
        accepted = self.margins(list(pairs.scores.T.to(features.device))).cpu() >= 0
        return Diagnosis(wrong_experts=(accepted != pairs.genuine).double().mean(0))
