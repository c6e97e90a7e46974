"""Score normalisation against a cohort, and the quality measure functions built on it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.base import Backend, Context, logistic_loss, required
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.base.errors import InputError
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.codes import Codes, Pairs, Side, take
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.numerics.product import product
from qfr_torch.numerics.state import parameter, unfitted

_LARGEST_COHORT = 2048


class Cohort(nn.Module):
    """The mean and deviation of an embedding's cosines with training images: all of them, or the ``top`` highest."""

    def __init__(self, top: int | None) -> None:
        super().__init__()
        if top is not None and top < 2:
            raise InputError(f"top must be 2 or more, not {top}")
        self.top = top
        self.members = unfitted()

    def fit(self, embeddings: Tensor, people: Tensor) -> Codes:
        """Keeps the cohort, and returns the training images' codes with their own people left out of it."""
        step = -(-len(embeddings) // _LARGEST_COHORT)
        self.members = F.normalize(embeddings[::step])
        return self(embeddings, (people, people[::step]))

    def forward(self, embeddings: Tensor, people: tuple[Tensor, Tensor] | None = None) -> Codes:
        """The ``mean`` (N,) of each embedding's cohort scores, and ``gain`` (N,), half their reciprocal deviation."""
        mean, variance = embeddings.new_empty(2, len(embeddings))
        for rows in spans(len(embeddings), 1024):
            scores = product(F.normalize(embeddings[rows]), self.members)
            if people is not None:
                scores = scores.masked_fill(people[0][rows, None] == people[1], -torch.inf)
            if self.top is not None and self.top < len(self.members):
                scores = scores.topk(self.top, sorted=False).values
            scores = scores.nan_to_num(neginf=torch.nan)
            mean[rows] = scores.nanmean(1)
            variance[rows] = (scores - mean[rows, None]).square().nanmean(1)
        return {"mean": mean, "gain": variance.clamp_min(1e-8).rsqrt() / 2}

    @staticmethod
    def normalise(scores: Tensor, pairs: Pairs) -> Tensor:
        """The mean of the two z-scores."""
        probe = (scores - pairs.probe("mean")).mul_(pairs.probe("gain"))
        return probe.addcmul_(scores - pairs.entry("mean"), pairs.entry("gain"))


class SymmetricNormalisation(Backend):
    """S-norm, or with ``top`` adaptive S-norm, of the cosine."""

    calibrated = False
    reads_features = False
    reads_embeddings = True

    def __init__(self, context: Context, top: int | None = None) -> None:
        super().__init__(context)
        self.cohort = Cohort(top)

    def fit(self, data: TrainingData, engine: Engine) -> None:
        self.cohort.fit(required(data.embeddings), data.people)

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        return self.cohort(required(embeddings))

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        return self.cohort.normalise(scores[0], pairs)


class QualityMeasureFunction(Backend):
    """Logistic regression on the AS-norm score and on the pair's minimum and maximum of each quality measure.

    The cohort's mean and gain count among the measures. Over any matcher but the cosine, its score is used as it is.
    A feature's minimum never weighs more than its maximum, since two images would then gain by being alike in it.
    """

    reads_embeddings = True

    def __init__(self, context: Context, top: int = 300) -> None:
        super().__init__(context)
        self.cohort = Cohort(top)
        self.score_scale, self.measure_scale = Standardiser(), Standardiser()
        self.slope, self.bias, self.weights = (parameter() for _ in range(3))

    def fit(self, data: TrainingData, engine: Engine) -> None:
        data = data.thinned(20_000)
        codes = self.cohort.fit(required(data.embeddings), data.people) if self.context.cosine else {}
        self.measure_scale.fit(self._measures(codes, data.features))
        codes["measures"] = self.measure_scale(self._measures(codes, data.features))
        pairs = Pairs(take(codes, data.pairs.probes), take(codes, data.pairs.gallery), crossed=False)
        self.score_scale.fit(self._normalised(data.pairs.scores[:, 0], pairs)[:, None])
        # While it trains, the second row is the root of what a feature's maximum weighs more than its minimum.
        is_feature = torch.arange(codes["measures"].shape[1]) < data.features.shape[1]
        self.weights = nn.Parameter(torch.stack([0 * is_feature.float(), 0.3 * is_feature.float()]))

        def weights() -> Tensor:
            lowest, free = self.weights
            return torch.stack([lowest, torch.where(is_feature, lowest + free.square(), free)])

        def loss() -> Tensor:
            ratios = self._ratios(data.pairs.scores[:, 0], pairs, weights())
            return logistic_loss(ratios, data.pairs) + weights().square().sum() / len(data.people)

        engine.minimise(self, loss)
        self.weights = nn.Parameter(weights().detach())

    def encode(self, embeddings: Tensor | None, features: Tensor, side: Side) -> Codes:
        codes = self.cohort(required(embeddings)) if self.context.cosine else {}
        return codes | {"measures": self.measure_scale(self._measures(codes, features))}

    def compare(self, scores: list[Tensor], pairs: Pairs) -> Tensor:
        return self._ratios(scores[0], pairs, self.weights)

    def _ratios(self, scores: Tensor, pairs: Pairs, weights: Tensor) -> Tensor:
        # a·min + b·max = b·(p + g) + (a − b)·min, which leaves one pass over the pairs for each measure.
        lowest, highest = weights
        probe, entry = pairs.probe("measures"), pairs.entry("measures")
        ratios = self.slope * self.score_scale(self._normalised(scores, pairs)).to(probe)
        ratios = ratios + (torch.tensordot(highest, probe, 1) + self.bias) + torch.tensordot(highest, entry, 1)
        for weight, first, second in zip(lowest - highest, probe, entry, strict=True):
            ratios.addcmul_(torch.minimum(first, second), weight)
        return ratios

    def _normalised(self, scores: Tensor, pairs: Pairs) -> Tensor:
        return self.cohort.normalise(scores, pairs) if self.context.cosine else scores

    @staticmethod
    def _measures(cohort: Codes, features: Tensor) -> Tensor:
        return torch.column_stack([features, cohort["mean"], cohort["gain"].log()]) if cohort else features
