"""One method's results, pooled over the splits into its figures and curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qfr_torch import metrics
from qfr_torch.base.errors import InputError
from qfr_torch.evaluation.identification import identification_figures
from qfr_torch.evaluation.split_results import Analyses, SampledPairs, SplitResult
from qfr_torch.evaluation.thresholds import at_thresholds, sign_of
from qfr_torch.evaluation.worst_pairs import worst_of
from qfr_torch.metrics.distribution import Classes
from qfr_torch.metrics.intervals import Replicates, gain_over, interval, resample
from qfr_torch.metrics.rates import fnmr_curve
from qfr_torch.metrics.summary import RATES, rate_key, summarise

DISCARDED = np.linspace(0, 0.5, 101)
_AREA_UP_TO = 41
"""So many points of ``DISCARDED`` reach 20%, where the area under a discard curve ends."""
_FARS = (1e-1, *RATES, 1e-6)
_FMR_GRID = np.union1d(10 ** (np.arange(-48, 0) / 8), np.arange(1, 50) / 50)


@dataclass(frozen=True)
class Band:
    """The FNMR at each ``fmr``, between the ends of its 95% interval; and the curve's ``eer``."""

    fmr: np.ndarray
    fnmr: np.ndarray
    low: np.ndarray
    high: np.ndarray
    eer: float


class MethodResult:
    """How one method did.

    Attributes:
        figures: Its entry in ``metrics.json``.
        band: Its ROC.
        discard: For each quality measure, the FNMR after discarding each share ``DISCARDED`` of the genuine pairs.
    """

    def __init__(self, splits: list[SplitResult], analyses: Analyses, people: int) -> None:
        self.genuine, self.impostor = scores = Classes.join(split.scores for split in splits)
        self.calibrated, self._people = splits[0].calibrated, people
        self.figures = summarise(scores, self.calibrated, analyses.fmr)
        if self.impostor.total < 2:
            raise InputError("there is a single impostor score, and a curve needs two or more")
        self.figures["failures"] = sum(sum(each.trials) for each in splits) - self.genuine.total - self.impostor.total
        self.sampled = SampledPairs.join([split.sampled for split in splits])
        self.worst = worst_of([pair for split in splits for pair in split.worst])
        self.figures["worst_pairs"] = [
            {"names": pair.names, "genuine": pair.genuine, "score": pair.score * sign_of(splits)} for pair in self.worst
        ]
        self.band, self.replicates = self._with_intervals(analyses.fmr)
        self.discard = self._discard_curves(_join([split.qualities for split in splits]), analyses.fmr)
        self.figures |= at_thresholds(splits, scores, analyses.fmr, people) | _as_papers_do(splits, scores)
        self.figures |= _of_searches(splits) | _of_groups(splits, analyses)
        if self.sampled.wrong_experts is not None:
            self.figures["expert_failures"] = self._expert_failures(self.sampled.wrong_experts)

    def compare_with(self, baseline: "MethodResult", name: str, key: str = "gain") -> None:
        """Adds under ``key`` the share of the ``baseline``'s equal errors that are gone, with a paired interval."""
        if baseline.figures["eer"]:
            eers, replicates = (self.figures["eer"], baseline.figures["eer"]), (self.replicates, baseline.replicates)
            self.figures[key] = {"over": name} | gain_over(eers, replicates)

    def level_bands(self) -> dict[tuple[int, int], Band]:
        """The ROC of the sampled pairs at each pair of quality levels, probe first, that has both classes."""
        bands = {}
        genuine = self.sampled.genuine
        levels = np.empty((0, 2), int) if self.sampled.levels is None else self.sampled.levels
        for probe, gallery in np.ndindex(2 * (levels.max(initial=-1) + 1,)):
            pairs = (levels[:, 0] == probe) & (levels[:, 1] == gallery)
            if genuine[pairs].any() and not genuine[pairs].all():
                rates = np.arange(0, 51) / 50
                eer, fnmr = self._resample(pairs, rates)
                low, high = interval(fnmr, fnmr[0])
                bands[probe, gallery] = Band(rates, fnmr[0], low, high, eer[0])
        return bands

    def _resample(self, pairs: np.ndarray | slice, rates: np.ndarray) -> Replicates:
        scores, genuine, weights, people, *_ = self.sampled
        return resample(scores[pairs], genuine[pairs], weights[pairs], people[pairs], rates, self._people)

    def _with_intervals(self, fmr: float) -> tuple[Band, Replicates]:
        rates = np.unique(np.concatenate([_FMR_GRID.round(12), RATES, [fmr]]))
        rates = rates[rates * self.impostor.total >= 1]
        fnmr = fnmr_curve(self.genuine, self.impostor, rates)
        replicates = self._resample(slice(None), rates)
        # Where the sample of pairs holds no false match, it says nothing of the spread.
        low, high = np.where(rates * (~self.sampled.genuine).sum() >= 1, interval(replicates.fnmr, fnmr), np.nan)
        self.figures["eer_interval"] = interval(replicates.eer, self.figures["eer"]).tolist()
        self.figures["fnmr_intervals"] = {
            rate_key(rate): [float(low[place]), float(high[place])]
            for place, rate in enumerate(rates)
            if rate_key(rate) in self.figures["fnmr_at_fmr"] and np.isfinite(low[place])
        }
        return Band(rates, fnmr, low, high, self.figures["eer"]), replicates

    def _discard_curves(self, qualities: dict[str, np.ndarray], fmr: float) -> dict[str, np.ndarray]:
        if not qualities:
            return {}
        fmr, genuine = max(fmr, 1 / self.impostor.total), self.sampled.genuine
        errors = self.sampled.scores[genuine].astype(float) < metrics.threshold_at_fmr(self.impostor, fmr)
        curves = {name: metrics.discard_curve(errors, lower[genuine], DISCARDED) for name, lower in qualities.items()}
        self.figures["discard"] = {
            name: {
                "area": float(
                    np.mean(curve[1:_AREA_UP_TO] + curve[: _AREA_UP_TO - 1]) / 2 * DISCARDED[_AREA_UP_TO - 1]
                ),
                "fnmr": float(curve[_AREA_UP_TO - 1]),
            }
            for name, curve in curves.items()
        }
        return curves

    def _expert_failures(self, wrong: np.ndarray) -> dict[str, dict[str, float]]:
        """The share of trials that some but not all experts get wrong, and that all do."""
        genuine, weights = self.sampled.genuine, self.sampled.weights
        return {
            error: {
                "some": float(np.average((wrong[pairs] > 0) & (wrong[pairs] < 1), weights=weights[pairs])),
                "all": float(np.average(wrong[pairs] == 1, weights=weights[pairs])),
            }
            for error, pairs in (("false_acceptance", ~genuine), ("false_rejection", genuine))
        }


def _join(tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.concatenate([table[name] for table in tables if name in table]) for name in names}


def _as_papers_do(splits: list[SplitResult], scores: Classes) -> dict[str, Any]:
    """The AUC, the true accept rates, and any accuracy over a list's folds."""
    rates = [rate for rate in _FARS if rate * scores.impostor.total >= 1]
    figures: dict[str, Any] = {
        "auc": metrics.auc(*scores),
        "tar_at_far": {rate_key(rate): 1 - metrics.fnmr_at_fmr(*scores, rate) for rate in rates},
    }
    if each := [accuracy for split in splits for accuracy in split.accuracies]:
        figures |= {"accuracy": float(np.mean(each)), "accuracy_std": float(np.std(each)), "accuracies": each}
    return figures


def _of_searches(splits: list[SplitResult]) -> dict[str, Any]:
    searches = [split.searches for split in splits if split.searches is not None]
    if not (figures := identification_figures(searches) if searches else {}):
        return {}
    alarms = _join([{rate_key(fpir): passed for fpir, passed in each.false_positives.items()} for each in splits])
    return {"identification": figures | {"fpir_reached": {key: float(passed.mean()) for key, passed in alarms.items()}}}


def _of_groups(splits: list[SplitResult], analyses: Analyses) -> dict[str, Any]:
    counts = [split.group_counts for split in splits if split.group_counts is not None]
    if analyses.grouping is None or not counts:
        return {}
    groups = {}
    for name, (impostor, genuine) in zip(analyses.grouping.names, np.sum(counts, 0).tolist(), strict=True):
        if any(impostor + genuine):
            groups[name] = {
                "fmr": impostor[1] / sum(impostor) if any(impostor) else None,
                "fnmr": genuine[0] / sum(genuine) if any(genuine) else None,
                "genuine": sum(genuine),
                "impostor": sum(impostor),
            }
    return {"groups": groups}
