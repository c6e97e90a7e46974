"""The Bayesian network with discrete qualities."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from qfr_torch.backends.base import Context
from qfr_torch.backends.bayesian.cpds import SoftmaxQuality, TabularScore
from qfr_torch.backends.bayesian.inference import infer_states, mixture_ratio
from qfr_torch.backends.bayesian.network import BayesianNetwork, Cases
from qfr_torch.backends.findings import Diagnosis, Inference
from qfr_torch.base.errors import InputError
from qfr_torch.data.pairs import PairList
from qfr_torch.numerics.codes import SIDES, Codes, Pairs, Side
from qfr_torch.numerics.kernel import Kernel
from qfr_torch.numerics.moments import parabola

_MOST_STATES = 16
_LEAST_CHANCE = 1e-15
"""Keeps the product of two states' probabilities within float32."""
_KERNEL = Kernel(mixture_ratio, break_even=2e9)
"""Compiling takes some seconds, in which the eager formula scores about so many pairs."""
_MOST_COMPILED_STATES = 4
"""The time to compile grows far faster than the unrolled sum does."""
_EAGER_KERNEL = Kernel(mixture_ratio, break_even=math.inf)


class DiscreteNetwork(BayesianNetwork):
    """Qualities with ``states`` values, which in supervised training are equally filled bins, worst first."""

    score_cpd: TabularScore

    def __init__(
        self, context: Context, states: int = 3, fit: str = "mle", supervised: bool = True, tied: bool | None = None
    ) -> None:
        super().__init__(context, fit, supervised, tied)
        if not 1 <= states <= _MOST_STATES:
            raise InputError(f"states must be from 1 to {_MOST_STATES}, not {states}")
        self.states = states
        self.reset(0)

    def reset(self, features: int) -> None:
        self.quality_cpds = nn.ModuleList(SoftmaxQuality(features, self.states) for _ in range(1 if self.tied else 2))
        self.score_cpd = TabularScore(self.states, self.tied)

    def label(self, qualities: Tensor) -> Tensor:
        edges = qualities.nanquantile(torch.arange(self.states).to(qualities) / self.states)[1:]
        return (qualities[:, None] > edges).sum(1).to(qualities).where(qualities.isfinite(), torch.nan)

    @torch.no_grad()
    def initialise(self, cases: Cases) -> None:
        labelled = cases.labels[:, None] == torch.arange(self.states)
        self._maximise_qualities(cases, labelled[cases.rows].double())
        hidden = cases.labels.isnan()[:, None]
        probe, gallery = (
            self._log_states(cases.features, side).exp().where(hidden, labelled)[rows].T
            for side, rows in zip(SIDES, cases.rows, strict=True)
        )
        self._maximise_scores(cases, probe[:, None] * gallery)
        if hidden.all():
            # With equal states EM would never move. Spreading the genuine means also puts the states in order.
            ranks = torch.linspace(-0.5, 0.5, self.states, dtype=torch.float32)
            self.score_cpd.means[1] += (ranks[:, None] + ranks) * self.score_cpd.log_deviations[1].exp()

    @torch.no_grad()
    def em_step(self, cases: Cases) -> Tensor:
        joint = self._log_joint(cases)
        before = self._objective(cases, joint)
        posterior = joint.flatten(0, 1).softmax(0).view_as(joint)
        self._maximise_qualities(cases, torch.stack([posterior.sum(1).T, posterior.sum(0).T]))
        self._maximise_scores(cases, posterior)
        return before

    def log_likelihood(self, cases: Cases) -> Tensor:
        return self._objective(cases, self._log_joint(cases))

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        return {"states": self._log_states(features, side).exp().clamp_min(_LEAST_CHANCE)}

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        mean, deviation = self.score_cpd.gaussians()
        unit = 1 / self.scale.gain
        gaussians = mean * unit + self.scale.centre, parabola(deviation * unit)
        states = pairs.probe("states"), pairs.entry("states")
        kernel = _KERNEL if self.states <= _MOST_COMPILED_STATES else _EAGER_KERNEL
        return kernel(pairs.job, scores[0], *states, *gaussians, self.lowest, self.tied)

    def infer(self, scores: Tensor, probe_features: Tensor, gallery_features: Tensor) -> Inference:
        states = self._log_states(probe_features, "probe").T[:, None] + self._log_states(gallery_features, "gallery").T
        roots = self.log_roots(probe_features, gallery_features)
        return infer_states(self.score_cpd.log_prob(self.standardise(scores)) + states, roots)

    def quality(self, embeddings: Tensor | None, features: Tensor) -> Tensor:
        """The expected genuine score, in deviations of the impostor scores, against an image of any state."""
        return self._log_states(features, "probe").exp() @ self.score_cpd.gaussians()[0][1].mean(1)

    def diagnose(self, features: Tensor, pairs: PairList) -> Diagnosis:
        """The levels are the states of the joint maximum."""
        inferred = self.infer(pairs.scores[:, 0].to(features.device), features[pairs.probes], features[pairs.gallery])
        return Diagnosis(levels=torch.stack([inferred.probe_quality, inferred.gallery_quality], 1).cpu())

    def _log_states(self, features: Tensor, side: Side) -> Tensor:
        return cast(SoftmaxQuality, self.quality_cpd(side)).log_prob(features.to(self.score_cpd.means))

    def _log_joint(self, cases: Cases) -> Tensor:
        """(K, K, T): the log-probability of each pair's score and states, which is −∞ against a label."""
        ruled_out = cases.labels.isfinite()[:, None] & (cases.labels[:, None] != torch.arange(self.states))
        probe, gallery = (
            self._log_states(cases.features, side).masked_fill(ruled_out, -torch.inf).T[:, rows]
            for side, rows in zip(SIDES, cases.rows, strict=True)
        )
        impostor, genuine = self.score_cpd.log_prob(cases.pairs.scores)
        return torch.lerp(impostor, genuine, cases.match) + probe[:, None] + gallery

    def _objective(self, cases: Cases, joint: Tensor) -> Tensor:
        priors = [cast(SoftmaxQuality, cpd).log_prior() for cpd in self.quality_cpds]
        prior = sum(priors, self.score_cpd.log_prior(_pooled(cases)))
        return (joint.logsumexp((0, 1)) @ cases.weights + prior) / cases.weights.sum()

    def _maximise_qualities(self, cases: Cases, states: Tensor) -> None:
        for cpd, counts in zip(self.quality_cpds, cases.by_image(states, self.tied), strict=True):
            cast(SoftmaxQuality, cpd).maximise(cases.features, counts)

    def _maximise_scores(self, cases: Cases, states: Tensor) -> None:
        counts, sums, squares = (
            cases.by_class((states * cases.pairs.scores**power).permute(2, 0, 1)) for power in (0, 1, 2)
        )
        self.score_cpd.maximise(counts, sums, squares, _pooled(cases))


def _pooled(cases: Cases) -> tuple[Tensor, Tensor]:
    """The mean and variance (2, 1, 1) of each class's scores."""
    count, total, squares = cases.by_class(torch.linalg.vander(cases.pairs.scores, N=3)).T[..., None, None]
    return total / count, squares / count - (total / count).square()
