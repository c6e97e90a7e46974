"""Fitting the stages in front of the back end, and gathering the evidence that it learns from."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends.evidence import Evidence
from qfr_torch.evaluation.counting import Scorer
from qfr_torch.evaluation.metrics import min_cllr
from qfr_torch.samples import Samples
from qfr_torch.trials import Trials, deal
from qfr_torch.verifier import Verifier


@dataclass(frozen=True)
class Front:
    """A verifier with no back end yet, and ``trials`` of people whom its matchers were not fitted on."""

    verifier: Verifier
    trials: Trials


def world_rows(trials: Trials, needed: bool, seed: int) -> Tensor | None:
    """The rows that fit the projection and nothing after it: the data's world set, or if ``needed`` half the people."""
    for column, value in ((trials.rows.groups, "world"), (trials.rows.roles, "train")):
        if column is not None and 0 < (column == value).sum() < len(column):
            world = torch.from_numpy(column == value)
            if not torch.isin(trials.persons[world], trials.persons[~world]).any():
                return world
    return deal(trials.persons, 2, seed) == 0 if needed else None


@torch.no_grad()
def fit_front(verifier: Verifier, world: Trials, development: Trials, features: bool) -> None:
    """Fits the projection and the matchers on ``world``; on ``development``, any cohort and maybe the ``features``."""
    if verifier.projection is not None:
        images = _usable(world.samples).with_perturbations()
        verifier.projection.fit(verifier.read(images)[0]["embeddings"], images.numbered())
    if verifier.whole_gallery:
        images = _usable(world.samples)
        for matcher in verifier.active_matchers:
            matcher.fit(_projected(verifier, images), images.numbered())
    if verifier.client_thresholds is not None:
        cohort = _usable(development.images_of(development.mask(development.probes)))
        verifier.client_thresholds.fit(_projected(verifier, cohort), cohort.column("subjects"))
    if features:
        columns, _ = verifier.read(development.samples, pooled=True)
        verifier.features.fit(columns, verifier.project(columns), len(development.rows))


def choose_settings(verifier: Verifier, fronts: list[Front]) -> None:
    """Gives each matcher the setting, such as σ, that separates the fronts' trials best, by minimum Cllr."""
    if not verifier.whole_gallery:
        return
    embeddings = _projected(fronts[0].verifier, _usable(fronts[0].trials.samples))
    choices = [matcher.choices(embeddings) or [{}] for matcher in fronts[0].verifier.active_matchers]
    drawn = [front.trials.sample(20_000, 50_000) for front in fronts]
    genuine = torch.cat([trials.genuine for trials in drawn])

    def apply(settings: list[dict[str, float]]) -> None:
        for each in (verifier, *(front.verifier for front in fronts)):
            for matcher, config, setting in zip(each.matchers, each.method.matchers, settings, strict=True):
                vars(matcher).update(setting)
                config.update(setting)

    costs = []
    for attempt in range(max(map(len, choices))):
        apply([options[attempt % len(options)] for options in choices])
        scores = [
            Scorer(front.verifier, front.trials).matches(trials) for front, trials in zip(fronts, drawn, strict=True)
        ]
        costs.append([min_cllr(column[genuine], column[~genuine]) for column in torch.cat(scores).T])
    apply([options[best % len(options)] for options, best in zip(choices, np.argmin(costs, 0), strict=True)])


@torch.no_grad()
def gather_evidence(front: Front, seed: int) -> Evidence:
    """The front's trials, or a sample that grows linearly with their rows, less those that no matcher scored."""
    verifier, trials = front.verifier, front.trials
    count = len(trials.rows)
    drawn = trials.sample(max(100_000, 10 * count), max(100_000, 30 * count), seed)
    scores = Scorer(verifier, trials).matches(drawn)
    description = verifier.describe(verifier.read(trials.samples, pooled=True)[0], count)
    exhaustive = verifier.backend.context.cosine and trials.layout == "triangle"
    share, listed = trials.counts()[0] / len(trials), trials.layout == "list"
    evidence = Evidence(*description, trials.persons, drawn.probes, drawn.gallery, scores, share, exhaustive, listed)
    return evidence.pick(scores.isfinite().any(1))


def _usable(samples: Samples) -> Samples:
    return samples[~samples.failed]


def _projected(verifier: Verifier, samples: Samples) -> Tensor:
    return cast(Tensor, verifier.project(verifier.read(samples)[0]))
