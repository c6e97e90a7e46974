"""The Bayesian network with continuous qualities."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.base import Context
from qfr_torch.backends.bayesian.cpds import GaussianQuality, LinearScore
from qfr_torch.backends.bayesian.inference import condition_qualities, gaussian_ratio
from qfr_torch.backends.bayesian.network import BayesianNetwork, Cases
from qfr_torch.backends.findings import Inference
from qfr_torch.numerics.codes import Codes, Pairs, Side
from qfr_torch.numerics.kernel import Kernel
from qfr_torch.numerics.moments import parabola

_KERNEL = Kernel(gaussian_ratio, break_even=2e9)
"""Compiling takes some seconds, in which the eager formula scores about so many pairs."""


class ContinuousNetwork(BayesianNetwork):
    """Gaussian qualities and a score that is linear in them, so that they integrate out in closed form."""

    score_cpd: LinearScore

    def __init__(self, context: Context, fit: str = "mle", tied: bool | None = None) -> None:
        super().__init__(context, fit, True, tied)
        self.reset(0)

    def reset(self, features: int) -> None:
        self.quality_cpds = nn.ModuleList(GaussianQuality(features) for _ in range(1 if self.tied else 2))
        self.score_cpd = LinearScore(self.tied)

    def label(self, qualities: Tensor) -> Tensor:
        centred = qualities - qualities.nanmean()
        return centred / centred.square().nanmean().sqrt()

    @torch.no_grad()
    def initialise(self, cases: Cases) -> None:
        labels = cases.labels[cases.rows]
        moments = torch.stack([labels.isfinite().double(), labels, labels**2], -1)
        self._maximise_qualities(cases, moments.nan_to_num())
        mean, _ = self._given_labels(cases)
        self._maximise_scores(cases, mean, mean.new_zeros(len(mean), 2, 2))

    @torch.no_grad()
    def em_step(self, cases: Cases) -> Tensor:
        before = self.log_likelihood(cases)
        _, mean, covariance = self._condition(cases)
        squares = mean.square() + covariance.diagonal(dim1=1, dim2=2)
        self._maximise_qualities(cases, torch.stack([torch.ones_like(mean), mean, squares], -1).transpose(0, 1))
        self._maximise_scores(cases, mean, covariance)
        return before

    def log_likelihood(self, cases: Cases) -> Tensor:
        total, labelled = self._condition(cases)[0], cases.labels.isfinite()
        for cpd, rows in zip(self._sides(), cases.rows, strict=True):
            total = total + (cpd.log_prob(cases.labels.nan_to_num(), cases.features) * labelled)[rows]
        priors = [cast(GaussianQuality, cpd).log_prior() for cpd in self.quality_cpds]
        return sum(priors, total @ cases.weights + self.score_cpd.log_prior()) / cases.weights.sum()

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        """Each side's share of each class's expected score, in the matcher's own unit."""
        place = int(side == "gallery")
        coefficients = self.score_cpd.coefficients()
        quality = self._sides()[place].mean(features.to(coefficients))
        share = coefficients[:, 0] / 2 + quality[:, None] * coefficients[:, 1 + place]
        return {"expected": share / self.scale.gain + self.scale.centre / 2}

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        slopes = self.score_cpd.coefficients()[:, 1:]
        variance = (2 * self.score_cpd.log_deviations).exp() + slopes.square() @ self._variances()
        expected = pairs.probe("expected"), pairs.entry("expected")
        return _KERNEL(pairs.job, scores[0], *expected, parabola(variance.sqrt() / self.scale.gain), self.lowest)

    def infer(self, scores: Tensor, probe_features: Tensor, gallery_features: Tensor) -> Inference:
        prior = self._predicted(probe_features, gallery_features)
        score_cpd = self.score_cpd.coefficients()[:, None], self.score_cpd.log_deviations.exp()[:, None]
        density, mean, covariance = condition_qualities(self.standardise(scores), prior, self._variances(), *score_cpd)
        joint = density + self.log_roots(probe_features, gallery_features)
        match = (joint - covariance.logdet() / 2).argmax(0)
        posterior = joint.softmax(0)
        probe, gallery = mean[match, torch.arange(len(match), device=match.device)].T
        probe_mean, gallery_mean = (posterior[..., None] * mean).sum(0).T
        marginals = posterior[1], probe_mean, gallery_mean
        return Inference(match.bool(), probe, gallery, *marginals, density[1] - density[0], joint.logsumexp(0))

    def quality(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        """The expected SNMS quality, standardised over the training images."""
        return self._sides()[0].mean(features)

    def _sides(self) -> list[GaussianQuality]:
        return cast(list[GaussianQuality], [self.quality_cpd("probe"), self.quality_cpd("gallery")])

    def _variances(self) -> Tensor:
        return torch.stack([(2 * cpd.log_deviation).exp() for cpd in self._sides()])

    def _predicted(self, probe_features: Tensor, gallery_features: Tensor) -> Tensor:
        probe, gallery = self._sides()
        return torch.stack([probe.mean(probe_features), gallery.mean(gallery_features)], 1)

    def _given_labels(self, cases: Cases) -> tuple[Tensor, Tensor]:
        """The mean and variance (T, 2) of each pair's qualities before its score is seen."""
        labels = cases.labels[cases.rows].T
        predicted = self._predicted(cases.features, cases.features).gather(0, cases.rows.T)
        return predicted.where(labels.isnan(), labels), self._variances() * labels.isnan()

    def _condition(self, cases: Cases) -> tuple[Tensor, Tensor, Tensor]:
        match = cases.match.long()
        score_cpd = self.score_cpd.coefficients()[match], self.score_cpd.log_deviations.exp()[match]
        return condition_qualities(cases.pairs.scores, *self._given_labels(cases), *score_cpd)

    def _maximise_qualities(self, cases: Cases, moments: Tensor) -> None:
        for cpd, sums in zip(self.quality_cpds, cases.by_image(moments, self.tied), strict=True):
            cast(GaussianQuality, cpd).maximise(cases.features, *sums.T)

    def _maximise_scores(self, cases: Cases, mean: Tensor, covariance: Tensor) -> None:
        inputs = F.pad(mean, (1, 0), value=1)
        gram = inputs[:, :, None] * inputs[:, None] + F.pad(covariance, (1, 0, 1, 0))
        moments = gram, inputs * cases.pairs.scores[:, None], cases.pairs.scores.square()
        self.score_cpd.maximise(*map(cases.by_class, moments))
