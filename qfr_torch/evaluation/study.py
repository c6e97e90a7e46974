"""Running methods, and other networks' embeddings of the same images, through a protocol."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from qfr_torch import metrics
from qfr_torch.backends.engine import Engine
from qfr_torch.base.errors import InputError
from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.base.progress import progress
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.names import locate
from qfr_torch.data.samples import NUMERIC, Samples
from qfr_torch.data.trials import Trials, permutation
from qfr_torch.evaluation.protocols.base import Protocol, Split
from qfr_torch.evaluation.results import MethodResult
from qfr_torch.evaluation.split_results import Analyses, SplitResult, evaluate_split
from qfr_torch.metrics.distribution import Classes
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.training.front_ends import HeldOutFrontEnd
from qfr_torch.training.options import MethodConfig, configure
from qfr_torch.training.resolving import needs_fitting
from qfr_torch.training.supervised import train, untrained

T = TypeVar("T")

_LOGGED_SPLITS = 5


@dataclass(frozen=True)
class Study:
    """Some trials under one protocol.

    Attributes:
        scores: The black boxes' scores that the trials were made from, if any.
        engine: Makes the training engine for a fit that is logged under the given name, or not at all.
        processes: They take the splits in turn, or if there is only one, its tiles.
    """

    protocol: Protocol
    trials: Trials
    scores: Comparisons | None
    analyses: Analyses
    engine: Callable[[str | None], Engine]
    device: torch.device
    processes: Processes = ALONE

    def of_method(self, config: MethodConfig) -> dict[str, MethodResult]:
        """The result of a method; for ``raw`` on several black boxes, that of each as ``raw:NAME``."""
        scores, given = self.scores, self.trials.given
        if scores is None or given is None or not shows_each_box(config, scores):
            return {config.method.name: self._result(self._each_split(config, self._evaluate))}
        results = {}
        for place, name in enumerate(scores.matchers):
            one = slice(place, place + 1)
            alone = replace(scores, scores=scores.scores[one], matchers=(name,))
            study = replace(self, scores=alone, trials=replace(self.trials, given=given[one]))
            (results[f"{config.method.name}:{name}"],) = study.of_method(config).values()
        return results

    def of_model(self, verifier: Verifier) -> MethodResult:
        """The result of a model that is fitted already."""
        return self._result([self._evaluate(verifier, Split("all", self.trials), self.processes)])

    def eer_with(self, config: MethodConfig, people: int) -> float:
        """The EER of a method when it is trained on only so many people."""

        def classes(verifier: Verifier, split: Split, processes: Processes) -> Classes:
            return TrialScorer(Scorer.of(verifier), split.test, processes).distributions(split.test)

        return metrics.eer(*Classes.join(self._each_split(config, classes, people)))

    def quality_labels(self, configs: Sequence[MethodConfig]) -> Tensor | None:
        """Each row's quality as some method would label it from the raw scores of all the data; never fitted on."""
        labelling = [backend for each in configs if (backend := each.method.build_backend()).labels_quality]
        (raw,) = configure(["raw"], {})
        if not labelling or self.trials.people is None or needs_fitting(raw, self.trials.samples):
            return None
        front_end = HeldOutFrontEnd(untrained(raw, self.trials, self.scores).front_end, self.trials)
        return labelling[0].quality_labels(front_end.training_data(cosine=False, seed=self.analyses.seed))

    def _each_split(
        self, config: MethodConfig, test: Callable[[Verifier, Split, Processes], T], people: int | None = None
    ) -> list[T]:
        """The ``test`` of each split that has trials for it, with the method as fitted for that split."""
        name, seed, found = config.method.name, self.analyses.seed, {}
        count, splits = self.protocol.splits(self.trials, seed)
        by_split, by_tile = (ALONE, self.processes) if count == 1 else (self.processes, ALONE)
        for number, split in progress(enumerate(splits), name, count):
            if not len(split.test) or number % by_split.count != by_split.rank:
                continue
            if split.training is not None:
                training = split.training if people is None else _with_fewer_people(split.training, people, seed)
                engine = self.engine(f"{name}/{split.name}" if people is None and number < _LOGGED_SPLITS else None)
                verifier, _ = train(config, training, self.scores, engine)
            elif needs_fitting(config, self.trials.samples):
                raise InputError(f"protocol=all fits nothing, so it cannot run {name}; use folds, or checkpoint=")
            else:
                verifier = untrained(config, split.test, self.scores)
            found[number] = test(verifier.to(self.device), split, by_tile)
        everyone = ChainMap(*by_split.gather(found))
        return [everyone[number] for number in sorted(everyone)]

    def _evaluate(self, verifier: Verifier, split: Split, processes: Processes) -> SplitResult:
        return evaluate_split(verifier, split, self.analyses, processes)

    def _result(self, splits: list[SplitResult]) -> MethodResult:
        if not splits:
            raise InputError("this protocol leaves no pair to test; add images, or choose another protocol")
        people = self.trials.people
        return MethodResult(splits, self.analyses, 0 if people is None else int(people.max()) + 1)


def shows_each_box(config: MethodConfig, scores: Comparisons | None) -> bool:
    """Whether ``config`` only passes a score on, and is given several black boxes, which are then shown one by one."""
    several = scores is not None and len(scores.matchers) > 1
    return several and config.black_box and not config.method.build_backend().learns


def _with_fewer_people(training: Trials, count: int, seed: int) -> Trials:
    """``training`` cut to ``count`` people, drawn first from those who have a genuine pair."""
    people = training.known_people.unique()
    people = people[permutation(len(people), seed)]
    repeated = torch.isin(people, training.people_with_a_genuine_pair())
    return training.among(torch.isin(training.known_people, torch.cat([people[repeated], people[~repeated]])[:count]))


def embedded_like(samples: Samples, other: Samples, where: str) -> Samples:
    """The rows and labels of ``samples`` with the numbers of ``other``: by name, or without names row for row."""
    if other.embeddings is None or samples.embeddings is None:
        raise InputError(f"{where}: versus= compares embeddings, which it or data.path lacks")
    if other.has_names and samples.has_names and not np.array_equal(other.names, samples.names):
        other = other[locate(samples.names, other, where)]
    elif len(other) != len(samples):
        raise InputError(f"{where} has {len(other):,} rows for {len(samples):,} images; give the same ones, or names")
    labels = [each.subjects for each in (samples, other) if each.subjects is not None]
    if len(labels) == 2 and len(np.unique(np.column_stack(labels), axis=0)) > len(np.unique(labels[0])):
        raise InputError(f"{where} has other people in its rows than data.path; give the same images, in one order")
    own = (
        (*NUMERIC, "failures", "feature_names")
        if other.features is not None
        else ("embeddings", "perturbed", "failures")
    )
    return samples.replace(**{name: getattr(other, name) for name in own}, embedder=other.embedder)
