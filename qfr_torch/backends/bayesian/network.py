"""The Bayesian network of Ozay et al. 2009 (Fig. 1): what its discrete and continuous forms share."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.base import Backend, Context, required
from qfr_torch.backends.bayesian.cpds import FeaturePrior
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.base.errors import InputError, unknown
from qfr_torch.data.pairs import PairList
from qfr_torch.numerics.codes import Side
from qfr_torch.numerics.groups import group_sums
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.numerics.state import unfitted
from qfr_torch.quality.separation import dot_product_non_match, listed_non_match, separate, snms

FITS = ("mle", "em", "gradient")
_MOST_EM_STEPS = 40


@dataclass(frozen=True)
class Cases:
    """The training cases: T pairs among N images, in float64.

    Attributes:
        features: (N, F).
        labels: (N,) qualities, or states; NaN where the quality is hidden.
        pairs: With standardised scores (T,).
        weights: (T,) such that the two classes weigh the same, and the average image counts once.
    """

    features: Tensor
    labels: Tensor
    pairs: PairList
    weights: Tensor

    @cached_property
    def rows(self) -> Tensor:
        """(2, T) the probe's and the gallery's image."""
        return self.pairs.rows.T.contiguous()

    @cached_property
    def match(self) -> Tensor:
        """(T,) the node ``match``: 1 for a genuine pair, and 0 otherwise."""
        return self.pairs.genuine.double()

    def by_class(self, values: Tensor) -> Tensor:
        """The weighted sums (2, ...) of ``values`` (T, ...) over the impostor and the genuine pairs."""
        return torch.tensordot(torch.stack([1 - self.match, self.match]) * self.weights, values, 1)

    def by_image(self, values: Tensor, tied: bool) -> Tensor:
        """The weighted sums (sides, N, K) of ``values`` (2, T, K) over each image's pairs."""
        sides = zip(values * self.weights[:, None], self.rows, strict=True)
        sums = torch.stack([group_sums(side, rows, len(self.features)) for side, rows in sides])
        return sums.sum(0, keepdim=True) if tied else sums


class BayesianNetwork(Backend):
    """Features cause each image's quality; the two qualities and ``match`` cause the score.

    All three fits climb one :meth:`log_likelihood`, in which a quality without a label is summed out.

    Args:
        fit: ``mle`` is one closed-form step, in which an unlabelled image takes the quality that its features predict.
            ``em`` repeats that step with the posterior qualities. ``gradient`` is L-BFGS.
        supervised: Whether the quality labels of Section 2 are used.
        tied: Whether probe and gallery share parameters. By default they do, unless the data has roles.
    """

    needs_features = True
    score_cpd: nn.Module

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

    def fit(self, data: TrainingData, engine: Engine) -> None:
        self.scale.fit(data.pairs.scores[~data.pairs.genuine])
        if not self.scale.gain.all():
            raise InputError(
                "all impostor scores are the same, so the network has no distribution to fit; use method=raw"
            )
        # Far below the impostors' mean a wider genuine Gaussian would win again, so the ratio stays level there.
        self.lowest = (self.scale.centre - 1 / self.scale.gain)[0]
        self.match_prior = self.match_prior.new_tensor([1 - data.genuine_share, data.genuine_share])
        self.feature_prior.maximise(data.features.double())
        cases = self.cases(data)
        self.reset(data.features.shape[1])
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

    def quality_labels(self, data: TrainingData) -> Tensor:
        """Each image's quality label by SNMS separation (Eq. 2–6), or NaN."""
        genuine, impostor = data.pairs[data.pairs.genuine], data.pairs[~data.pairs.genuine]
        if data.exhaustive:
            non_match = dot_product_non_match(F.normalize(required(data.embeddings).double()), data.people)
        else:
            scores = impostor.scores[:, 0].double()
            non_match = listed_non_match(scores, impostor.probes, impostor.gallery, len(data.people))
        scores = genuine.scores[:, 0].double()
        match_quality = snms(scores, scores, genuine.probes, genuine.gallery, *non_match)
        return separate(match_quality, genuine.probes, genuine.gallery, data.people)

    def cases(self, data: TrainingData) -> Cases:
        """The training cases in ``data``."""
        hidden = torch.full((len(data.people),), torch.nan, dtype=torch.float64)
        labels = self.label(self.quality_labels(data)) if self.supervised else hidden
        pairs = data.pairs.thinned(max(10_000, 4 * len(labels)))
        pairs = pairs.scored(self.scale(pairs.scores[:, 0].double()))
        return Cases(data.features.double(), labels, pairs, pairs.weights * len(labels) / 2)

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
