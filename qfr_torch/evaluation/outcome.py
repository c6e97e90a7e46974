"""What one model does on one split's test trials."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends.discrete_network import DiscreteNetwork
from qfr_torch.backends.gating import Gating
from qfr_torch.errors import InputError
from qfr_torch.evaluation import metrics
from qfr_torch.evaluation.counting import Scorer
from qfr_torch.evaluation.distribution import Distribution
from qfr_torch.evaluation.groups import Grouping
from qfr_torch.evaluation.identification import FPIRS, Searches, search, watch_list
from qfr_torch.evaluation.protocols import Split
from qfr_torch.evaluation.summary import RATES
from qfr_torch.templates import Templates
from qfr_torch.trials import Trials
from qfr_torch.verifier import Verifier

LEVELS = 3
_DRAWN = 100_000, 200_000
_HARDEST = 6


@dataclass(frozen=True)
class Questions:
    """What is asked beyond the usual figures.

    Attributes:
        fmr: The false match rate of the shared threshold.
        qualities: Columns of the samples to judge as quality measures.
        grouping: The groups to give error rates for.
    """

    fmr: float = 1e-3
    qualities: tuple[str, ...] = ()
    grouping: Grouping | None = None
    seed: int = 0


@dataclass
class Outcome:
    """Every score, and more about an even sample of the pairs.

    Attributes:
        drawn: Columns with a row for each sampled pair: ``score``, ``genuine``, ``weight`` (how many trials it stands
            for), ``people`` (2), and where the method has them ``levels`` (2) of quality and ``wrong_experts``.
        qualities: Each measure's lower value in each sampled pair.
        thresholds: The model's own, by false match rate; ``None`` is the rate of equal errors.
        development: The FAR and FRR on the development trials, at that last threshold.
        false_positives: Which searches the model's threshold for each FPIR let through.
        hardest: The score, class and two photos of the worst pairs.
    """

    genuine: Distribution
    impostor: Distribution
    trials: int
    calibrated: bool
    drawn: dict[str, np.ndarray] = field(default_factory=dict)
    qualities: dict[str, np.ndarray] = field(default_factory=dict)
    thresholds: dict[float | None, float] = field(default_factory=dict)
    development: tuple[float, float] | None = None
    searches: Searches | None = None
    false_positives: dict[float, np.ndarray] = field(default_factory=dict)
    group_counts: np.ndarray | None = None
    hardest: list[tuple[float, bool, str, str]] = field(default_factory=list)


@torch.no_grad()
def judge(verifier: Verifier, split: Split, questions: Questions) -> Outcome:
    """Scores the test trials of ``split``."""
    trials, scorer = split.test, Scorer(verifier, split.test)
    outcome = Outcome(*scorer.distributions(trials), len(trials), verifier.calibrated)
    rates = [rate for rate in {*RATES, questions.fmr} if verifier.calibration.supports(rate)]
    outcome.thresholds = {rate: verifier.threshold(rate) for rate in rates}
    if split.development is not None:
        classes = Scorer(verifier, split.development).distributions(split.development)
        outcome.thresholds[None] = metrics.eer_threshold(*classes)
        outcome.development = metrics.error_rates(*classes, outcome.thresholds[None])
    elif verifier.calibration.impostors:
        outcome.thresholds[None] = verifier.threshold()
    _describe_pairs(outcome, verifier, scorer, trials, questions)
    if trials.layout != "list" and len(searched := watch_list(trials, questions.seed)):
        outcome.searches = searches = search(scorer, searched)
        for fpir in FPIRS:
            with suppress(InputError):
                threshold = verifier.threshold(fpir=fpir, gallery_size=searches.gallery_size)
                outcome.false_positives[fpir] = searches.rival >= threshold
    if questions.grouping is not None and outcome.impostor.total > 1:
        own = metrics.threshold_at_fmr(outcome.impostor, max(questions.fmr, 1 / outcome.impostor.total))
        outcome.group_counts = questions.grouping.count(scorer, trials, outcome.thresholds.get(questions.fmr, own))
    return outcome


def _describe_pairs(outcome: Outcome, verifier: Verifier, scorer: Scorer, trials: Trials, questions: Questions) -> None:
    drawn = trials.sample(*_DRAWN, questions.seed)
    scores = scorer.scores(drawn)
    drawn, scores = drawn.pick(~scores.isnan()), scores[~scores.isnan()]
    genuine, ends = drawn.genuine, torch.stack([drawn.probes, drawn.gallery], 1)
    weights = torch.where(genuine, outcome.genuine.total / genuine.sum(), outcome.impostor.total / (~genuine).sum())
    people = torch.full_like(ends, -1) if trials.people is None else trials.people[ends]
    columns = {"score": scores, "genuine": genuine, "weight": weights.double(), "people": people}
    qualities = _qualities(verifier, trials, questions.qualities)
    if isinstance(verifier.backend, DiscreteNetwork) and len(drawn):
        features = verifier.describe(verifier.read(trials.samples, pooled=True)[0], len(trials.rows)).features
        inferred = verifier.backend.infer(scorer.matches(drawn)[:, 0].to(features.device), *features[ends.T])
        columns["levels"] = torch.stack([inferred.probe_quality, inferred.gallery_quality], 1).cpu()
    elif verifier.backend.judges_quality:
        quality = qualities[verifier.method.name]
        columns["levels"] = torch.bucketize(quality, quality.nanquantile(torch.arange(1, LEVELS).double() / LEVELS))[
            ends
        ]
    if isinstance(verifier.backend, Gating) and len(drawn):
        margins = verifier.backend.margins(list(scorer.matches(drawn).T.to(verifier.like.device))).cpu()
        columns["wrong_experts"] = ((margins >= 0) != genuine).double().mean(0)
    outcome.drawn = {name: column.numpy() for name, column in columns.items()}
    outcome.qualities = {name: quality[ends].amin(1).numpy() for name, quality in qualities.items()}
    if "path" in trials.rows.extra:
        for wanted in (True, False):
            pairs = (genuine == wanted).nonzero()[:, 0]
            for pair in pairs[scores[pairs].argsort(descending=not wanted)[:_HARDEST]]:
                first, second = trials.rows.extra["path"][ends[pair].numpy()]
                outcome.hardest.append((float(scores[pair]), wanted, str(first), str(second)))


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
