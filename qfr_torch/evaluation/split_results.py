"""What one model does on one split's test trials."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qfr_torch import metrics
from qfr_torch.base.errors import InputError
from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.data.templates import Templates
from qfr_torch.data.trials import Trials
from qfr_torch.evaluation.grouping import Grouping
from qfr_torch.evaluation.identification import FPIRS, Searches, search, watch_list
from qfr_torch.evaluation.protocols.base import Split
from qfr_torch.evaluation.worst_pairs import WorstPair, find_worst
from qfr_torch.metrics.distribution import Classes
from qfr_torch.metrics.intervals import PAIR_NUMBERS
from qfr_torch.metrics.rates import fold_accuracies
from qfr_torch.metrics.summary import DEFAULT_FMR, RATES
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer
from qfr_torch.model.verifier import Verifier

LEVELS = 3
"""Into how many equally filled levels a continuous quality is cut."""
_SAMPLED = 100_000, 200_000
"""The most genuine and impostor pairs of a split that intervals and diagnostics rest on."""


@dataclass(frozen=True)
class Analyses:
    """What is asked beyond the usual figures.

    Attributes:
        fmr: The false match rate of the shared threshold.
        qualities: Columns of the samples to judge as quality measures.
        grouping: The groups to give error rates for.
    """

    fmr: float = DEFAULT_FMR
    qualities: tuple[str, ...] = ()
    grouping: Grouping | None = None
    seed: int = 0


class SampledPairs(NamedTuple):
    """An even sample of T scored trials.

    Attributes:
        weights: (T,) how many trials each stands for.
        people: (T, 2) each side's person, or if nobody is named, a number for the pair.
        levels, wrong_experts: As in :class:`qfr_torch.backends.findings.Diagnosis`.
    """

    scores: np.ndarray
    genuine: np.ndarray
    weights: np.ndarray
    people: np.ndarray
    levels: np.ndarray | None
    wrong_experts: np.ndarray | None

    @staticmethod
    def join(parts: Sequence[SampledPairs]) -> SampledPairs:
        """The samples of several splits together."""
        columns = zip(*parts, strict=True)
        return SampledPairs._make(None if each[0] is None else np.concatenate(each) for each in columns)


@dataclass
class SplitResult:
    """Every score of a split, and more about a sample of its pairs.

    Attributes:
        trials: How many genuine and impostor ones there were, with a score or without.
        qualities: Each quality measure's lower value (T,) in each sampled pair.
        inconclusive: (2,) about how many genuine and impostor ones ``verify`` would leave open.
        distances: Whether the scores are a black box's distances, negated.
        thresholds: The model's own, by false match rate; ``None`` is the rate of equal errors.
        development: The FAR and FRR on the development trials, at that last threshold.
        false_positives: Which searches the model's threshold for each FPIR let through.
        group_counts: As :meth:`Grouping.count` gives them.
        accuracies: Those of the folds of a list that it tests.
    """

    scores: Classes
    trials: tuple[int, int]
    calibrated: bool
    sampled: SampledPairs
    qualities: dict[str, np.ndarray]
    worst: list[WorstPair]
    inconclusive: np.ndarray
    distances: bool = False
    thresholds: dict[float | None, float] = field(default_factory=dict)
    development: tuple[float, float] | None = None
    searches: Searches | None = None
    false_positives: dict[float, np.ndarray] = field(default_factory=dict)
    group_counts: np.ndarray | None = None
    accuracies: list[float] = field(default_factory=list)


@torch.no_grad()
def evaluate_split(verifier: Verifier, split: Split, analyses: Analyses, processes: Processes = ALONE) -> SplitResult:
    """Scores the test trials of ``split``, which all the ``processes`` share."""
    trials, scorer = split.test, TrialScorer(Scorer.of(verifier), split.test, processes)
    result = _with_sample(verifier, scorer, trials, analyses)
    rates = [rate for rate in {*RATES, analyses.fmr} if verifier.calibration.supports(rate)]
    result.thresholds = {rate: verifier.threshold(rate) for rate in rates}
    if split.development is not None:
        classes = TrialScorer(Scorer.of(verifier), split.development).distributions(split.development)
        result.thresholds[None] = metrics.eer_threshold(*classes)
        result.development = metrics.error_rates(*classes, result.thresholds[None])
    elif verifier.calibration.impostors and verifier.method.labelled:
        result.thresholds[None] = verifier.threshold()
    if trials.layout != "list" and len(searched := watch_list(trials, analyses.seed)):
        result.searches = searches = search(scorer, searched)
        for fpir in FPIRS:
            with suppress(InputError):
                threshold = verifier.threshold(fpir=fpir, gallery_size=searches.gallery_size)
                result.false_positives[fpir] = searches.rival >= threshold
    if analyses.grouping is not None and (impostor := result.scores.impostor).total > 1:
        # Not the model's own threshold, so that every method is compared at the same overall rate.
        own = metrics.threshold_at_fmr(impostor, max(analyses.fmr, 1 / impostor.total))
        result.group_counts = analyses.grouping.count(scorer, trials, own)
    whole = trials if split.training is None else split.whole_list
    if whole is not None and whole.folds is not None and trials.folds is not None and len(whole.folds.unique()) > 1:
        # This one model scores the other folds too, so that nothing of the tested fold reaches its threshold.
        scores = (scorer if whole is trials else TrialScorer(Scorer.of(verifier), whole)).scores(whole.pairs)
        each = fold_accuracies(scores.numpy(), whole.pairs.genuine.numpy(), whole.folds.numpy())
        result.accuracies = each[np.isin(whole.folds.unique(), trials.folds)].tolist()
    return result


def _with_sample(verifier: Verifier, scorer: TrialScorer, trials: Trials, analyses: Analyses) -> SplitResult:
    """The scores of all the trials, and all that is known of a sample of them."""
    classes, drawn = scorer.distributions(trials), trials.sample(*_SAMPLED, analyses.seed)
    scores = scorer.scores(drawn)
    left_open = torch.from_numpy(scorer.inconclusive(drawn, scores, trials, analyses.fmr))
    inconclusive = [float(left_open[drawn.genuine == kind].double().mean().nan_to_num()) for kind in (True, False)]
    numbers = (~scores.isnan()).nonzero()[:, 0]
    drawn, scores = drawn[numbers], scores[numbers]
    rows, genuine = drawn.rows, drawn.genuine
    weights = torch.where(genuine, classes.genuine.total / genuine.sum(), classes.impostor.total / (~genuine).sum())
    people = (numbers % PAIR_NUMBERS)[:, None].expand_as(rows) if trials.people is None else trials.people[rows]

    qualities, front_end = _qualities(verifier, trials, analyses.qualities), verifier.front_end
    levels, wrong_experts = verifier.backend.diagnose(
        front_end(front_end.read(trials.samples, pooled=True)).features, scorer.matched(drawn)
    )
    if levels is None and verifier.backend.judges_quality:
        quality = qualities[verifier.method.name]
        levels = torch.bucketize(quality, quality.nanquantile(torch.arange(1, LEVELS).double() / LEVELS))[rows]
    columns = scores, genuine, weights.double(), people, levels, wrong_experts
    return SplitResult(
        classes,
        trials.counts(),
        verifier.calibrated,
        SampledPairs._make(None if column is None else column.numpy() for column in columns),
        {name: quality[rows].amin(1).numpy() for name, quality in qualities.items()},
        find_worst(scorer, trials, drawn.scored(scores)),
        np.multiply(inconclusive, trials.counts()),
        distances=front_end.signature.distance and not verifier.backend.learns,
    )


def _qualities(verifier: Verifier, trials: Trials, columns: tuple[str, ...]) -> dict[str, Tensor]:
    """Each row's quality by the model, by the embedding's norm and by ``columns``; a template's is its images' mean."""
    samples, qualities = trials.samples, {}
    if verifier.backend.judges_quality:
        qualities[verifier.method.name] = verifier.quality(samples).cpu()
    if samples.embeddings is not None:
        qualities["norm"] = samples.embeddings.float().norm(dim=1).cpu()
    qualities |= {name: torch.from_numpy(samples.column(name).astype(float)) for name in columns}
    if samples.templates is not None:
        templates = Templates.of(samples, samples.failed)
        qualities = {name: templates.mean(quality) for name, quality in qualities.items()}
    return {name: quality.double() for name, quality in qualities.items()}
