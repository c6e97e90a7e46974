"""One method's outcomes, pooled over the splits into its figures and curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qfr_torch.errors import InputError
from qfr_torch.evaluation import metrics
from qfr_torch.evaluation.distribution import Distribution
from qfr_torch.evaluation.identification import identification_figures
from qfr_torch.evaluation.intervals import Replicates, interval, resample
from qfr_torch.evaluation.outcome import Outcome, Questions
from qfr_torch.evaluation.summary import RATES, rate_key, summarise

DISCARDED = np.linspace(0, 0.5, 101)
_AREA_UP_TO = 41
_FMR_GRID = np.union1d(10 ** (np.arange(-48, 0) / 8), np.arange(1, 50) / 50)


@dataclass(frozen=True)
class Band:
    """The FNMR at each ``fmr``, between the ends of its 95% interval."""

    fmr: np.ndarray
    fnmr: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Result:
    """How one method did.

    Attributes:
        figures: Its entry in ``metrics.json``.
        band: Its ROC.
        discard: For each quality measure, the FNMR after discarding each share ``DISCARDED`` of the genuine pairs.
    """

    def __init__(self, outcomes: list[Outcome], questions: Questions, people: int) -> None:
        self.genuine = Distribution.pool([outcome.genuine for outcome in outcomes])
        self.impostor = Distribution.pool([outcome.impostor for outcome in outcomes])
        self.calibrated, self._people = outcomes[0].calibrated, people
        self.figures = summarise(self.genuine, self.impostor, self.calibrated, questions.fmr)
        if self.impostor.total < 2:
            raise InputError("there is a single impostor score, and a curve needs two or more")
        self.figures["failures"] = sum(each.trials for each in outcomes) - self.genuine.total - self.impostor.total
        self.drawn = _pool([outcome.drawn for outcome in outcomes])
        self.hardest = [pair for outcome in outcomes for pair in outcome.hardest]
        self.band, self.replicates = self._with_intervals(questions.fmr)
        self.discard = self._discard_curves(_pool([outcome.qualities for outcome in outcomes]), questions.fmr)
        self.figures |= _at_thresholds(outcomes) | _of_searches(outcomes) | _of_groups(outcomes, questions)
        if "wrong_experts" in self.drawn:
            self.figures["expert_failures"] = self._expert_failures()

    def compare_with(self, baseline: "Result", name: str) -> None:
        """Adds the share of the ``baseline``'s equal errors that are gone, with a paired interval."""
        if baseline.figures["eer"]:
            gain = 1 - self.figures["eer"] / baseline.figures["eer"]
            with np.errstate(divide="ignore", invalid="ignore"):
                gains = 1 - self.replicates.eer / baseline.replicates.eer
            spread = np.quantile(gains[np.isfinite(gains)] - gains[0], [0.025, 0.975]) if np.isfinite(gains[0]) else 0
            self.figures["gain"] = {"over": name, "eer": gain, "interval": np.minimum(gain + spread, [1, 1]).tolist()}

    def level_bands(self) -> dict[tuple[int, int], Band]:
        """The ROC of the sampled pairs at each pair of quality levels, probe first, that has both classes."""
        bands = {}
        levels, genuine = self.drawn.get("levels", np.empty((0, 2), int)), self.drawn["genuine"]
        for probe, gallery in np.ndindex(2 * (levels.max(initial=-1) + 1,)):
            pairs = (levels[:, 0] == probe) & (levels[:, 1] == gallery)
            if genuine[pairs].any() and not genuine[pairs].all():
                rates = np.arange(0, 51) / 50
                fnmr = self._resample(pairs, rates).fnmr
                bands[probe, gallery] = Band(rates, fnmr[0], *interval(fnmr, fnmr[0]))
        return bands

    def _resample(self, pairs: np.ndarray | slice, rates: np.ndarray) -> Replicates:
        scores, genuine, weights, people = (
            self.drawn[name][pairs] for name in ("score", "genuine", "weight", "people")
        )
        return resample(scores, genuine, weights, people, rates, self._people)

    def _with_intervals(self, fmr: float) -> tuple[Band, Replicates]:
        rates = np.unique(np.concatenate([_FMR_GRID.round(12), RATES, [fmr]]))
        rates = rates[rates * self.impostor.total >= 1]
        fnmr = np.array([metrics.fnmr_at_fmr(self.genuine, self.impostor, rate) for rate in rates])
        replicates = self._resample(slice(None), rates)
        # Where the sample of pairs holds no false match, it says nothing of the spread.
        low, high = np.where(rates * (~self.drawn["genuine"]).sum() >= 1, interval(replicates.fnmr, fnmr), np.nan)
        self.figures["eer_interval"] = interval(replicates.eer, self.figures["eer"]).tolist()
        self.figures["fnmr_intervals"] = {
            rate_key(rate): [float(low[place]), float(high[place])]
            for place, rate in enumerate(rates)
            if rate_key(rate) in self.figures["fnmr_at_fmr"] and np.isfinite(low[place])
        }
        return Band(rates, fnmr, low, high), replicates

    def _discard_curves(self, qualities: dict[str, np.ndarray], fmr: float) -> dict[str, np.ndarray]:
        if not qualities:
            return {}
        fmr, genuine = max(fmr, 1 / self.impostor.total), self.drawn["genuine"]
        errors = self.drawn["score"][genuine].astype(float) < metrics.threshold_at_fmr(self.impostor, fmr)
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

    def _expert_failures(self) -> dict[str, dict[str, float]]:
        """Paper 2's Fig. 1: the share of trials that some but not all of the experts get wrong, and that all do."""
        wrong, genuine, weights = (self.drawn[name] for name in ("wrong_experts", "genuine", "weight"))
        return {
            error: {
                "some": float(np.average((wrong[pairs] > 0) & (wrong[pairs] < 1), weights=weights[pairs])),
                "all": float(np.average(wrong[pairs] == 1, weights=weights[pairs])),
            }
            for error, pairs in (("false_acceptance", ~genuine), ("false_rejection", genuine))
        }


def _pool(tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.concatenate([table[name] for table in tables if name in table]) for name in names}


def _total_error(far: float, frr: float) -> dict[str, float]:
    return {"far": float(far), "frr": float(frr), "ter": float(far + frr)}


def _at_thresholds(outcomes: list[Outcome]) -> dict[str, Any]:
    """The error rates that the models' own thresholds reached: pooled over folds, and averaged over two groups."""

    def reached(rate: float | None) -> tuple[float, float]:
        totals = np.array([[each.impostor.total, each.genuine.total] for each in outcomes])
        below = np.array(
            [[side.below(each.thresholds[rate]) for side in (each.impostor, each.genuine)] for each in outcomes]
        )
        accepted, fnmr = (below / totals).mean(0) if developed else below.sum(0) / totals.sum(0)
        return float(1 - accepted), float(fnmr)

    developed = [outcome.development for outcome in outcomes if outcome.development is not None]
    shared = [rate for rate in outcomes[0].thresholds if all(rate in outcome.thresholds for outcome in outcomes)]
    figures: dict[str, Any] = _total_error(*reached(None)) if None in shared else {}
    if developed:
        figures["development"] = _total_error(*np.mean(developed, 0))
    if rates := sorted((rate for rate in shared if rate), reverse=True):
        figures["reached"] = {rate_key(rate): dict(zip(("fmr", "fnmr"), reached(rate), strict=True)) for rate in rates}
    return figures


def _of_searches(outcomes: list[Outcome]) -> dict[str, Any]:
    searches = [outcome.searches for outcome in outcomes if outcome.searches is not None]
    if not (figures := identification_figures(searches) if searches else {}):
        return {}
    alarms = _pool([{rate_key(fpir): hits for fpir, hits in each.false_positives.items()} for each in outcomes])
    return {"identification": figures | {"fpir_reached": {key: float(hits.mean()) for key, hits in alarms.items()}}}


def _of_groups(outcomes: list[Outcome], questions: Questions) -> dict[str, Any]:
    counts = [outcome.group_counts for outcome in outcomes if outcome.group_counts is not None]
    if questions.grouping is None or not counts:
        return {}
    groups = {}
    for name, (impostor, genuine) in zip(questions.grouping.names, np.sum(counts, 0).tolist(), strict=True):
        if any(impostor + genuine):
            groups[name] = {
                "fmr": impostor[1] / sum(impostor) if any(impostor) else None,
                "fnmr": genuine[0] / sum(genuine) if any(genuine) else None,
                "genuine": sum(genuine),
                "impostor": sum(impostor),
            }
    return {"groups": groups}
