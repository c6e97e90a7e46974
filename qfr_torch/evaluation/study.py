"""Running methods through a protocol."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qfr_torch.backends import Backend
from qfr_torch.backends.engine import Engine
from qfr_torch.backends.network import separated_qualities
from qfr_torch.comparisons import Comparisons
from qfr_torch.errors import InputError
from qfr_torch.evaluation import metrics
from qfr_torch.evaluation.counting import Scorer
from qfr_torch.evaluation.distribution import Distribution
from qfr_torch.evaluation.outcome import Questions, judge
from qfr_torch.evaluation.protocols import Split, splits, with_fewer_people
from qfr_torch.evaluation.results import Result
from qfr_torch.progress import progress
from qfr_torch.training.fitting import train, untrained
from qfr_torch.training.front import Front, gather_evidence
from qfr_torch.training.recipes import Recipe, load_recipes, needs_fitting
from qfr_torch.trials import Trials
from qfr_torch.verifier import Verifier

_LOGGED_SPLITS = 5


@dataclass(frozen=True)
class Study:
    """Some trials under one protocol.

    Attributes:
        scores: The black boxes' scores that the trials were made from, if any.
        engine: Makes the training engine for a fit that is logged under the given name, or not at all.
    """

    protocol: str
    trials: Trials
    scores: Comparisons | None
    questions: Questions
    engine: Callable[[str | None], Engine]
    device: torch.device

    def of_recipe(self, recipe: Recipe) -> dict[str, Result]:
        """The result of a method; for ``raw`` on several black boxes, that of each as ``raw:NAME``."""
        scores, given = self.scores, self.trials.given
        if recipe["name"] != "raw" or not recipe["black_box"] or scores is None or given is None or len(given) == 1:
            return {recipe["name"]: self._result(self._fitted(recipe))}
        results = {}
        for place, name in enumerate(scores.matchers):
            one = slice(place, place + 1)
            alone = replace(scores, scores=scores.scores[one], matchers=(name,))
            study = replace(self, scores=alone, trials=replace(self.trials, given=given[one]))
            results[f"raw:{name}"] = study.of_recipe(recipe)["raw"]
        return results

    def of_model(self, verifier: Verifier) -> Result:
        """The result of a model that is fitted already."""
        return self._result(iter([(verifier, Split("all", self.trials))]))

    def eer_with(self, recipe: Recipe, people: int) -> float:
        """The EER of a method when it is trained on only so many people."""
        classes = [Scorer(model, split.test).distributions(split.test) for model, split in self._fitted(recipe, people)]
        return metrics.eer(*(Distribution.pool(side) for side in zip(*classes, strict=True)))

    def separated_qualities(self) -> Tensor | None:
        """Each row's SNMS quality by the raw scores of all the data, to be shown and never fitted on."""
        (recipe,) = load_recipes(["raw"], {})
        if self.trials.people is None or needs_fitting(recipe, self.trials.samples):
            return None
        plain = untrained(recipe, self.trials, self.scores)
        plain.backend = Backend(plain.backend.context)
        evidence = gather_evidence(Front(plain, self.trials), self.questions.seed)
        return separated_qualities(replace(evidence, exhaustive=False))

    def _fitted(self, recipe: Recipe, people: int | None = None) -> Iterator[tuple[Verifier, Split]]:
        count, each = splits(self.protocol, self.trials, self.questions.seed)
        for number, split in progress(enumerate(each), recipe["name"], count):
            if not len(split.test):
                continue
            if split.training is None:
                if needs_fitting(recipe, self.trials.samples):
                    raise InputError(
                        f"protocol=all fits nothing, so it cannot run {recipe['name']}; use folds, or checkpoint="
                    )
                yield untrained(recipe, split.test, self.scores).to(self.device), split
                continue
            training = (
                split.training if people is None else with_fewer_people(split.training, people, self.questions.seed)
            )
            name = f"{recipe['name']}/{split.name}" if people is None and number < _LOGGED_SPLITS else None
            yield train(recipe, training, self.scores, self.engine(name))[0].to(self.device), split

    def _result(self, fitted: Iterator[tuple[Verifier, Split]]) -> Result:
        outcomes = [judge(verifier, split, self.questions) for verifier, split in fitted]
        if not outcomes:
            raise InputError(f"protocol={self.protocol} leaves no pair to test; add images, or choose another protocol")
        people = self.trials.people
        return Result(outcomes, self.questions, 0 if people is None else int(people.max()) + 1)
