"""Fitting the front end, such that the back end can learn from its scores of people whom it has not seen."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from qfr_torch.backends.base import Backend, required
from qfr_torch.backends.raw import MatcherScore
from qfr_torch.backends.training_data import TrainingData
from qfr_torch.data.pairs import PairList
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials, deal
from qfr_torch.metrics.rates import min_cllr
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.method import Method, Stage
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer
from qfr_torch.numerics.state import restore, stored_tensors
from qfr_torch.training.held_out import Part, divide_people


@dataclass(frozen=True)
class HeldOutFrontEnd:
    """A front end, and ``trials`` of people whom its projection and matchers were not fitted on."""

    front_end: FrontEnd
    trials: Trials

    def matched(self, pairs: PairList) -> PairList:
        """``pairs`` drawn from the trials, with each matcher's scores."""
        return TrialScorer(Scorer(self.front_end, MatcherScore()), self.trials).matched(pairs)

    @torch.no_grad()
    def training_data(self, cosine: bool, seed: int) -> TrainingData:
        """The trials, or a sample that grows linearly with their rows, less those that no matcher scored."""
        trials, count = self.trials, len(self.trials.rows)
        pairs = self.matched(trials.sample(max(100_000, 10 * count), max(100_000, 30 * count), seed))
        people = trials.known_people
        pairs = replace(pairs, genuine=people[pairs.probes] == people[pairs.gallery])
        embeddings, features = self.front_end(self.front_end.read(trials.samples, pooled=True))
        return TrainingData(
            embeddings,
            features,
            people,
            pairs[pairs.scores.isfinite().any(1)],
            genuine_share=trials.counts()[0] / len(trials),
            exhaustive=cosine and trials.layout == "triangle",
            camera_specific=self.front_end.features.camera_specific_numbers,
            listed=trials.layout == "list",
        )


class Division(NamedTuple):
    """The front ends ``held_out``, whose scores the back end learns from, and the ``parts`` that it leaves out."""

    held_out: list[HeldOutFrontEnd]
    parts: list[Part]


@torch.no_grad()
def fit_front_end(front_end: FrontEnd, backend: Backend, trials: Trials, seed: int, device: torch.device) -> Division:
    """Fits ``front_end``, and divides the people so that no score that ``backend`` sees is flattered by that fit.

    A front end that learns who is who is fitted on the world set, if there is one, and scores the rest. If there is
    none it is fitted on everyone, and each part is scored by a copy that was fitted without it.
    """
    projection = front_end.projection
    supervised = (projection is not None and projection.supervised) or any(each.learns for each in front_end.matchers)
    world = _world_rows(trials, backend.reads_embeddings, seed) if supervised else None
    development = trials if world is None else trials.among(~world)
    _fit_stages(front_end, trials if world is None else trials.among(world), development)
    front_end.features.fit(front_end.project(front_end.read(development.samples, pooled=True)))
    if supervised and world is None:
        held_out, parts = [], []
        for rows in divide_people(trials, backend.most_parts, seed):
            copy, own, others = deepcopy(front_end), trials.among(rows), trials.among(~rows)
            _fit_stages(copy, others, others)
            held_out.append(HeldOutFrontEnd(copy, own))
            parts.append(Part.of(own.everyone, own, copy, seed, device))
        return Division(held_out, parts)
    masks = divide_people(development, backend.most_parts, seed) if backend.learns else [development.everyone]
    return Division(
        [HeldOutFrontEnd(front_end, development)],
        [Part.of(rows, development, front_end, seed, device) for rows in masks],
    )


@torch.no_grad()
def choose_settings(method: Method, front_end: FrontEnd, held_out: list[HeldOutFrontEnd]) -> Method:
    """Gives each matcher of every front end the setting, such as σ, with the least minimum Cllr when ``held_out``.

    Returns ``method`` with those settings among its matchers' options.
    """
    first = held_out[0]
    if not any(matcher.has_choices for matcher in front_end.matchers):
        return method
    embeddings = _projected(first.front_end, _usable(first.trials.samples))
    choices = [matcher.choices(embeddings) or [{}] for matcher in first.front_end.matchers]
    drawn = [each.trials.sample(20_000, 50_000) for each in held_out]

    def apply(numbers: list[int]) -> Method:
        settings = (options[number % len(options)] for options, number in zip(choices, numbers, strict=True))
        stages = (
            Stage(stage.name, stage.options | each) for stage, each in zip(method.matchers, settings, strict=True)
        )
        tried = replace(method, matchers=tuple(stages))
        for each in {front_end, *(own.front_end for own in held_out)}:
            # Built anew and given the fitted tensors, just as a saved model will be.
            matchers = nn.ModuleList(tried.build_matchers())
            restore(stored_tensors({"": matchers}), stored_tensors({"": each.matcher_modules}))
            each.matcher_modules = matchers
        return tried

    costs = []
    for attempt in range(max(map(len, choices))):
        apply([attempt] * len(choices))
        pairs = PairList.join([each.matched(own) for each, own in zip(held_out, drawn, strict=True)])
        costs.append([min_cllr(*pairs.scored(column).classes) for column in pairs.scores.T])
    return apply(np.argmin(costs, 0).tolist())


def _world_rows(trials: Trials, needed: bool, seed: int) -> Tensor | None:
    """The rows that fit the projection and nothing after it: the data's world set, or if ``needed`` half the people."""
    people = trials.known_people
    for column, value in ((trials.rows.groups, "world"), (trials.rows.roles, "train")):
        if column is not None and 0 < (column == value).sum() < len(column):
            world = torch.from_numpy(column == value)
            if not torch.isin(people[world], people[~world]).any():
                return world
    return deal(people, 2, seed) == 0 if needed else None


def _fit_stages(front_end: FrontEnd, world: Trials, development: Trials) -> None:
    """Fits the projection and the matchers on ``world``, and takes any impostor cohort from ``development``."""
    if front_end.projection is not None:
        images = _usable(world.samples).with_perturbations()
        front_end.projection.fit(required(front_end.read(images).embeddings), images.numbered())
    for matcher in front_end.matchers:
        if matcher.learns:
            images = _usable(world.samples)
            matcher.fit(_projected(front_end, images), images.numbered())
    if front_end.client_thresholds is not None:
        cohort = _usable(development.images_of(development.mask(development.probes)))
        front_end.client_thresholds.fit(_projected(front_end, cohort), cohort.column("subjects"))


def _usable(samples: Samples) -> Samples:
    return samples[~samples.failed]


def _projected(front_end: FrontEnd, samples: Samples) -> Tensor:
    return required(front_end.project(front_end.read(samples)).embeddings)
