"""A method's thresholds, and the errors at them: those that the test's own scores give, and those set in training."""

from typing import Any

import numpy as np

from qfr_torch import metrics
from qfr_torch.evaluation.split_results import SplitResult
from qfr_torch.metrics.distribution import Classes
from qfr_torch.metrics.intervals import share_interval
from qfr_torch.metrics.summary import RATES, is_missed, rate_key


def sign_of(splits: list[SplitResult]) -> int:
    """What takes a score back to the scale of the user's file."""
    return -1 if splits[0].distances else 1


def at_thresholds(splits: list[SplitResult], scores: Classes, fmr: float, people: int) -> dict[str, Any]:
    """Those figures of ``metrics.json``, given the ``scores`` of all the ``splits`` and the user's rate."""
    rates = [rate for rate in sorted({*RATES, fmr}, reverse=True) if rate * scores.impostor.total >= 1]
    tested = {rate: metrics.threshold_at_fmr(scores.impostor, rate) for rate in rates}
    figures: dict[str, Any] = {
        "eer_threshold": sign_of(splits) * metrics.eer_threshold(*scores),
        "threshold_at_fmr": {rate_key(rate): sign_of(splits) * threshold for rate, threshold in tested.items()},
        "accepts": "at or below" if splits[0].distances else "at or above",
    }
    trained = [rate for rate in splits[0].thresholds if all(rate in split.thresholds for split in splits)]
    if None in trained:
        figures |= _total_error(*_errors(splits, [split.thresholds[None] for split in splits]))
    if developed := [split.development for split in splits if split.development is not None]:
        figures["development"] = _total_error(*np.mean(developed, 0))
    if rates := sorted((rate for rate in trained if rate), reverse=True):
        figures["reached"] = {rate_key(rate): _reached(splits, rate, people) for rate in rates}
    own = [
        split.thresholds.get(fmr, 0) if fmr in trained else tested.get(fmr, metrics.eer_threshold(*scores))
        for split in splits
    ]
    source = "training" if fmr in trained else "test" if fmr in tested else "equal errors"
    return figures | {"all_pairs": {"threshold_from": source} | _of_all_pairs(splits, own)}


def _total_error(far: float, frr: float) -> dict[str, float]:
    return {"far": float(far), "frr": float(frr), "ter": float(far + frr)}


def _counts(splits: list[SplitResult], thresholds: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """For each split and class (S, 2), how many scores there are, and how many lie below its threshold."""
    totals = [[side.total for side in split.scores] for split in splits]
    below = [[side.below(own) for side in split.scores] for split, own in zip(splits, thresholds, strict=True)]
    return np.array(totals), np.array(below)


def _errors(splits: list[SplitResult], thresholds: list[float]) -> tuple[float, float]:
    """The FMR and the FNMR: pooled over folds, and averaged over two groups."""
    totals, below = _counts(splits, thresholds)
    fnmr, rejected = (below / totals).mean(0) if splits[0].development is not None else below.sum(0) / totals.sum(0)
    return float(1 - rejected), float(fnmr)


def _reached(splits: list[SplitResult], rate: float, people: int) -> dict[str, Any]:
    thresholds = [split.thresholds[rate] for split in splits]
    impostors = sum(each.scores.impostor.total for each in splits)
    fmr, fnmr = _errors(splits, thresholds)
    samples = zip((split.sampled for split in splits), thresholds, strict=True)
    matched = np.concatenate([each.people[~each.genuine & (each.scores.astype(float) >= own)] for each, own in samples])
    return {
        "fmr": fmr,
        "fnmr": fnmr,
        "fmr_interval": share_interval(round(fmr * impostors), impostors, matched, people),
        "missed": is_missed(fmr, rate),
        "threshold": sign_of(splits) * float(np.mean(thresholds)),
    }


def _of_all_pairs(splits: list[SplitResult], thresholds: list[float]) -> dict[str, float]:
    """Rates in which a pair without a score counts as rejected, and the shares that are inconclusive."""
    totals, below = _counts(splits, thresholds)
    trials = np.sum([split.trials for split in splits], 0)
    accepted, left_open = (totals - below).sum(0) / trials, np.sum([split.inconclusive for split in splits], 0) / trials
    rates = {"far": accepted[1], "frr": 1 - accepted[0], "no_score": 1 - totals.sum() / trials.sum()}
    rates |= {"inconclusive_genuine": left_open[0], "inconclusive_impostor": left_open[1]}
    return {name: float(rate) for name, rate in rates.items()}
