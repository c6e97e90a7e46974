"""Dividing the people into parts, and calibrating on each part's scores by stages that never saw it.

Fitting and adapting both end here.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qfr_torch.backends.base import Backend
from qfr_torch.backends.raw import MatcherScore
from qfr_torch.base.errors import InputError
from qfr_torch.data.pairs import PairList
from qfr_torch.data.trials import Trials, deal
from qfr_torch.metrics.calibration import Calibration
from qfr_torch.metrics.distribution import Classes, Distribution
from qfr_torch.metrics.intervals import Replicates, gain_over, resample
from qfr_torch.metrics.rates import threshold_at_fmr
from qfr_torch.metrics.summary import rate_key, summarise
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.method import Method
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer

_MOST_HELD_OUT_ROWS = 4096
"""A part's pairs grow as the square of its rows, and so many already support a false match rate of one in a million."""
_RESAMPLED = 4000
"""So many pairs of each class and part give the interval of the gain, which is then a little too wide."""


@dataclass(frozen=True)
class Part:
    """Some of the training people.

    Attributes:
        people: Their numbers.
        front_end: One whose matchers and projection were not fitted on them.
        trials: Those that are scored for them.
        enrolled: Trials that include those, and whose whole gallery is enrolled to score them.
        device: Where they are scored.
    """

    people: Tensor
    front_end: FrontEnd
    trials: Trials
    enrolled: Trials
    device: torch.device | None = None

    def scorer(self, backend: Backend) -> TrialScorer:
        """Scores its trials by ``backend``. The stages themselves stay on the CPU."""
        if self.device is None or self.device.type == "cpu":
            return TrialScorer(Scorer(self.front_end, backend), self.enrolled)
        stages = deepcopy(self.front_end).to(self.device), deepcopy(backend).to(self.device)
        return TrialScorer(Scorer(*stages, Calibration().to(self.device)), self.enrolled)

    @staticmethod
    def of(rows: Tensor, trials: Trials, front_end: FrontEnd, seed: int, device: torch.device | None = None) -> "Part":
        """The people with the mask ``rows`` of ``trials``."""
        people = trials.known_people[rows].unique()
        if trials.clients and front_end.whole_gallery:
            # A gallery of clients stays whole, because its members are each other's rivals.
            return Part(people, front_end, trials.probed_by(rows), trials, device)
        own = _capped(trials.among(rows), seed)
        return Part(people, front_end, own, own, device)


def divide_people(trials: Trials, most: int, seed: int) -> list[Tensor]:
    """Up to ``most`` masks of rows that divide the people, each with two people or more and a genuine pair."""
    repeated, people = trials.people_with_a_genuine_pair(), len(trials.known_people.unique())
    count = min(most, people // 2, len(repeated))
    if count < 2:
        raise InputError(
            f"a fit needs 4 people or more, 2 of them with a genuine pair, and this one has {people} and "
            f"{len(repeated)}; add people, or images of them"
        )
    dealt = deal(trials.known_people, count, seed, first=repeated)
    return [dealt == part for part in range(count)]


class HeldOutScores:
    """The scores of ``parts``, each by the back end beside it.

    Attributes:
        by_part, together: Those of each part that has trials, and of all.
    """

    def __init__(self, parts: Sequence[Part], backends: Sequence[Backend]) -> None:
        self._scorers = [
            (part.scorer(backend), part.trials)
            for part, backend in zip(parts, backends, strict=True)
            if len(part.trials)
        ]
        if not self._scorers:
            raise _too_few_pairs()
        self.by_part = [scorer.distributions(trials) for scorer, trials in self._scorers]
        self.together = Classes.join(self.by_part)

    def reached(self, fmr: float) -> dict[str, float] | None:
        """The error rates when each part takes its threshold for ``fmr`` from the others, if they have pairs enough."""
        rejected, everyone = np.zeros(2), self.together
        for own in self.by_part:
            others = [each.impostor for each in self.by_part if each is not own]
            if fmr * sum(each.total for each in others) < 1:
                return None
            threshold = threshold_at_fmr(Distribution.join(others), fmr)
            rejected += [side.below(threshold) for side in own]
        return {
            "fmr": float(1 - rejected[1] / everyone.impostor.total),
            "fnmr": float(rejected[0] / everyone.genuine.total),
        }

    def replicates(self) -> Replicates:
        """The equal error rates of a sample of the pairs as their people are resampled, alike for any back ends."""
        lists, people = [], []
        for scorer, trials in self._scorers:
            drawn = trials.sample(_RESAMPLED, _RESAMPLED)
            lists.append(drawn.scored(scorer.scores(drawn)))
            people.append(trials.known_people[drawn.rows])
        pairs, places = PairList.join(lists), torch.cat(people).unique(return_inverse=True)[1]
        known = ~pairs.scores.isnan()
        columns = (each[known].numpy() for each in (pairs.scores, pairs.genuine, pairs.weights, places))
        scores, genuine, weights, sides = columns
        return resample(scores, genuine, weights, sides, np.empty(0), int(places.max()) + 1)


def calibrate(
    method: Method, parts: Sequence[Part], backends: Sequence[Backend], final: Backend, affine: bool
) -> tuple[Calibration, dict[str, Any]]:
    """The calibration of the ``final`` back end, and the held-out figures of the method and of its matchers alone.

    Args:
        backends: For each of the ``parts``, the back end as it was fitted without it.
        affine: Whether to map the scores to likelihood ratios, as well as to set their thresholds.
    """
    held_out, calibration = HeldOutScores(parts, backends), Calibration()
    scores = held_out.together
    if not all(side.total for side in scores):
        raise _too_few_pairs()
    calibration.fit(*scores, affine)

    if (other := _impostors_in_service(method, parts, backends, final)) is not None:
        calibration.fit_thresholds(scores.impostor.envelope(other), *calibration.mapping)

    own = summarise(scores.mapped(*calibration.mapping), final.calibrated, method.fmr)
    if calibration.supports(method.fmr) and (reached := held_out.reached(method.fmr)):
        own["reached"] = {rate_key(method.fmr): reached}
    baselines = {
        name: HeldOutScores(parts, [MatcherScore(number)] * len(parts))
        for number, name in enumerate(_baseline_names(method))
        if name != method.name
    }
    figures = {name: summarise(each.together, False, method.fmr) for name, each in baselines.items()}
    best = min(figures, key=lambda name: figures[name]["eer"], default=None)
    if best is not None and figures[best]["eer"]:
        replicates = held_out.replicates(), baselines[best].replicates()
        own["gain"] = {"over": best} | gain_over((own["eer"], figures[best]["eer"]), replicates)
    return calibration, {"methods": figures | {method.name: own}}


def _impostors_in_service(
    method: Method, parts: Sequence[Part], backends: Sequence[Backend], final: Backend
) -> Distribution | None:
    """The same impostor pairs as the model may also score them, if that differs. Its thresholds must hold there too."""
    singly = [replace(part, enrolled=replace(part.enrolled, clients=False)) for part in parts]
    if method.black_boxes:
        # The final back end puts a black box's tied scores at a level of its own.
        return HeldOutScores(singly, [final] * len(parts)).together.impostor
    if any(part.trials.clients and part.front_end.whole_gallery for part in parts):
        # A single pair's rivals are the training people, and not the other clients.
        return HeldOutScores(singly, backends).together.impostor
    return None


def _capped(trials: Trials, seed: int) -> Trials:
    """The trials of as many people as it is worth scoring every pair of."""
    shares = -(-len(trials.rows) // _MOST_HELD_OUT_ROWS)
    if trials.layout == "list" or shares == 1:
        return trials
    return trials.among(deal(trials.known_people, min(shares, len(trials.known_people.unique()) // 2 or 1), seed) == 0)


def _baseline_names(method: Method) -> Sequence[str]:
    """What each matcher's own score is called among the figures."""
    if len(method.black_boxes) > 1:
        return [f"raw:{name}" for name in method.black_boxes]
    if not method.black_boxes and method.matcher_names != ("cosine",):
        return method.matcher_names
    # The method raw takes pixels through LDA, so the cosine of their principal components is another baseline.
    pca = method.projection is not None and method.projection.name == "pca"
    return ["raw:pca" if pca and method.name != "raw" else "raw"]


def _too_few_pairs() -> InputError:
    return InputError("training needs both genuine and impostor pairs; add people, or images of them")
