"""The Bayesian network of Ozay et al. 2009 (Fig. 1): what its discrete and continuous forms share."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.base import Backend, Context, required
from qfr_torch.backends.cpds import FeaturePrior
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.evidence import Evidence
from qfr_torch.backends.inference import Inference
from qfr_torch.codes import Side, unfitted
from qfr_torch.errors import InputError, unknown
from qfr_torch.moments import Standardiser
from qfr_torch.quality.separation import dot_product_non_match, listed_non_match, separate, snms

FITS = ("mle", "em", "gradient")
_MOST_EM_STEPS = 40


@dataclass(frozen=True)
class Cases:
    """T training pairs among N images, in float64.

    Attributes:
        features: (N, F).
        labels: (N,) qualities, or states; NaN where the quality is hidden.
        rows: (2, T) the probe's and the gallery's image.
        scores: (T,) standardised.
        match: (T,) 1 for a genuine pair, and 0 otherwise.
        weights: (T,) such that the two classes weigh the same, and the average image counts once.
    """

    features: Tensor
    labels: Tensor
    rows: Tensor
    scores: Tensor
    match: Tensor
    weights: Tensor

    def by_class(self, values: Tensor) -> Tensor:
        """The weighted sums (2, ...) of ``values`` (T, ...) over the impostor and the genuine pairs."""
        return torch.tensordot(torch.stack([1 - self.match, self.match]) * self.weights, values, 1)

    def by_image(self, values: Tensor, tied: bool) -> Tensor:
        """The weighted sums (sides, N, K) of ``values`` (2, T, K) over each image's pairs."""
        sums = values.new_zeros(2, len(self.features), values.shape[2])
        sums.scatter_add_(1, self.rows[..., None].expand_as(values), values * self.weights[:, None])
        return sums.sum(0, keepdim=True) if tied else sums


class Network(Backend):
    """Features cause each image's quality; the two qualities and ``match`` cause the score.

    All three fits climb one :meth:`log_likelihood`, in which a quality without a label is summed out.

    Args:
        fit: ``mle`` is one closed-form step, in which an unlabelled image takes the quality that its features predict.
            ``em`` repeats that step with the posterior qualities. ``gradient`` is L-BFGS.
        supervised: Whether the quality labels of Section 2 are used.
        tied: Whether probe and gallery share parameters. By default they do, unless the data has roles.
    """

    needs_features = True
    judges_quality = True

    def __init__(self, context: Context, fit: str, supervised: bool, tied: bool | None) -> None:
        super().__init__(context)
        if fit not in FITS:
            raise unknown("fit", fit, FITS)
        if fit == "mle" and not supervised:
            raise InputError("without quality labels there is no closed form; use fit=em or fit=gradient")
        self.fit_by, self.supervised, self.tied = fit, supervised, not context.sided if tied is None else tied
        self.feature_prior, self.scale = FeaturePrior(), Standardiser()
        self.match_prior, self.lowest = unfitted(), unfitted()
        self.quality_cpds = nn.ModuleList()

    def reset(self, features: int) -> None:
        """Makes new CPDs for so many features."""
        raise NotImplementedError

    def label(self, qualities: Tensor) -> Tensor:
        """Turns separated qualities into the values of the quality node."""
        raise NotImplementedError

    def initialise(self, cases: Cases) -> None:
        """Sets the parameters in closed form."""
        raise NotImplementedError

    def em_step(self, cases: Cases) -> Tensor:
        """Makes one step of EM, and returns the log-likelihood before it."""
        raise NotImplementedError

    def log_likelihood(self, cases: Cases) -> Tensor:
        """The log-probability of the scores and labels given the features, with the priors, for each unit of weight."""
        raise NotImplementedError

    def infer(self, scores: Tensor, probe_features: Tensor, gallery_features: Tensor) -> Inference:
        """Inference for N pairs."""
        raise NotImplementedError

    def fit(self, evidence: Evidence, engine: Engine) -> None:
        self.scale.fit(evidence.scores[~evidence.genuine])
        if not self.scale.gain.all():
            raise InputError(
                "all impostor scores are the same, so the network has no distribution to fit; use method=raw"
            )
        # Far below the impostors' mean a wider genuine Gaussian would win again, so the ratio stays level there.
        self.lowest = (self.scale.centre - 1 / self.scale.gain)[0]
        self.match_prior = torch.tensor([1 - evidence.genuine_share, evidence.genuine_share])
        self.feature_prior.maximise(evidence.features.double())
        cases = self.cases(evidence)
        self.reset(evidence.features.shape[1])
        self.double()
        if self.fit_by == "mle":
            engine.iterate(self, lambda: self._closed_form(cases), 1)
        else:
            self.initialise(cases)
            if self.fit_by == "em":
                engine.iterate(self, lambda: self.em_step(cases), _MOST_EM_STEPS)
            else:
                engine.minimise(self, lambda: -self.log_likelihood(cases))
        self.float()

    def cases(self, evidence: Evidence) -> Cases:
        """The training cases in ``evidence``."""
        hidden = torch.full((len(evidence.people),), torch.nan, dtype=torch.float64)
        labels = self.label(separated_qualities(evidence)) if self.supervised else hidden
        evidence = evidence.thinned(max(10_000, 4 * len(labels)))
        rows, scores = torch.stack([evidence.probes, evidence.gallery]), self.scale(evidence.scores[:, 0].double())
        weights = evidence.weights * len(labels) / 2
        return Cases(evidence.features.double(), labels, rows, scores, evidence.genuine.double(), weights)

    def quality_cpd(self, side: Side) -> nn.Module:
        """The CPD of one side's quality."""
        return self.quality_cpds[0 if side == "probe" else -1]

    def log_roots(self, probe_features: Tensor, gallery_features: Tensor) -> Tensor:
        """(2, N): the log-probability of the nodes without parents, which are ``match`` and both sides' features."""
        features = self.feature_prior.log_prob(probe_features) + self.feature_prior.log_prob(gallery_features)
        return self.match_prior.log()[:, None] + features

    def standardise(self, scores: Tensor) -> Tensor:
        """Scores as the score CPD takes them."""
        return self.scale(torch.maximum(scores, self.lowest)).to(self.lowest)

    def _closed_form(self, cases: Cases) -> Tensor:
        self.initialise(cases)
        return self.log_likelihood(cases)


def separated_qualities(evidence: Evidence) -> Tensor:
    """Each image's quality label by SNMS separation (Eq. 2–6), or NaN."""
    genuine, impostor = evidence.pick(evidence.genuine), evidence.pick(~evidence.genuine)
    if evidence.exhaustive:
        non_match = dot_product_non_match(F.normalize(required(evidence.embeddings).double()), evidence.people)
    else:
        scores = impostor.scores[:, 0].double()
        non_match = listed_non_match(scores, impostor.probes, impostor.gallery, len(evidence.people))
    scores = genuine.scores[:, 0].double()
    match_quality = snms(scores, scores, genuine.probes, genuine.gallery, *non_match)
    return separate(match_quality, genuine.probes, genuine.gallery, evidence.people)
