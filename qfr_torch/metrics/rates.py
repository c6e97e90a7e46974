"""Error rates and calibration costs.

A score at or above the threshold is accepted, tied scores move together, and NaN (a failure to acquire) is left out.
Scores may be tensors, arrays, lists or :class:`Distribution` objects. Rates are fractions.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qfr_torch.base.errors import InputError
from qfr_torch.metrics.distribution import Distribution, as_array

_PILOT = 2**16
"""How many scores of each class are sampled to find roughly where the equal error rate lies."""


class Roc(NamedTuple):
    """Error rates at ascending thresholds."""

    thresholds: np.ndarray
    fmr: np.ndarray
    fnmr: np.ndarray


def error_rates(genuine: Any, impostor: Any, threshold: Any) -> tuple[Any, Any]:
    """The FMR and the FNMR at one threshold, or at each of many."""
    genuine, impostor = _classes(genuine, impostor)
    return (impostor.total - impostor.below(threshold)) / impostor.total, genuine.below(threshold) / genuine.total


def roc(genuine: Any, impostor: Any) -> Roc:
    """The error rates at every distinct score, and above them all."""
    genuine, impostor = _classes(genuine, impostor)
    thresholds = np.concatenate([np.union1d(genuine.values, impostor.values), [np.inf]])
    return Roc(thresholds, *error_rates(genuine, impostor, thresholds))


def eer(genuine: Any, impostor: Any) -> float:
    """The equal error rate: the mean of the FMR and the FNMR where they are closest."""
    if not isinstance(genuine, Distribution) and not isinstance(impostor, Distribution):
        on_a_gpu = all(_is_on_a_gpu(side) for side in (genuine, impostor))
        genuine, impostor = _bracket(
            *(side.detach().flatten() if on_a_gpu else as_array(side) for side in (genuine, impostor))
        )
    genuine, impostor = _classes(genuine, impostor)
    return float(sum(error_rates(genuine, impostor, _crossing(genuine, impostor))) / 2)


def eer_threshold(genuine: Any, impostor: Any) -> float:
    """The threshold of the equal error rate, placed midway between the two scores that it parts."""
    genuine, impostor = _classes(genuine, impostor)
    accepted = _crossing(genuine, impostor)
    rejected = [side.ranked(count - 1) for side in (genuine, impostor) if (count := side.below(accepted))]
    if not rejected:
        return accepted
    middle, lowest = (float(max(rejected)) + accepted) / 2, float(np.nextafter(max(rejected), np.inf))
    return min(accepted, max(middle, lowest)) if middle < math.inf else lowest


def threshold_at_fmr(impostor: Any, fmr: float) -> float:
    """The lowest threshold whose FMR is at most ``fmr``. Refuses a rate below one in all the impostor scores.

    It is a number of the scores' own type, since a comparison would round any finer one back onto the score below it.
    """
    scores = Distribution.of(impostor)
    require_support(fmr, scores.total)
    highest = highest_rejected(scores, fmr)
    if hasattr(impostor, "nextafter") and impostor.is_floating_point():
        return float(impostor.new_tensor(float(highest)).nextafter(impostor.new_tensor(math.inf)))
    return float(
        np.nextafter(np.float16(highest) if getattr(impostor, "dtype", None) == "float16" else highest, np.inf)
    )


def fnmr_at_fmr(genuine: Any, impostor: Any, fmr: float) -> float:
    """The FNMR at the lowest threshold whose FMR is at most ``fmr``."""
    genuine, impostor = _classes(genuine, impostor)
    require_support(fmr, impostor.total)
    return float(fnmr_curve(genuine, impostor, fmr))


def fnmr_curve(genuine: Distribution, impostor: Distribution, rates: Any) -> Any:
    """:func:`fnmr_at_fmr` at each of many false match ``rates``, however few scores support them."""
    return genuine.below(np.nextafter(highest_rejected(impostor, rates).astype(np.float64), np.inf)) / genuine.total


def highest_rejected(impostor: Distribution, rates: Any) -> Any:
    """For each of the false match ``rates``, the highest impostor score that must be rejected to meet it."""
    return impostor.ranked(np.maximum(impostor.total * (1 - np.asarray(rates) * (1 + 1e-12) - 1e-15), 0))


def require_rate(rate: float, name: str = "fmr") -> None:
    """Refuses an option ``name`` that is no rate of errors."""
    if not 0 < rate < 1:
        raise InputError(f"{name} is a fraction between 0 and 1, such as 1e-3, not {rate}")


def require_support(fmr: float, impostors: float, errors: int = 1) -> None:
    """Refuses a rate at which ``impostors`` pairs would give fewer than ``errors`` false matches."""
    require_rate(fmr)
    if (needed := math.ceil(errors / fmr * (1 - 1e-12))) > impostors:
        raise InputError(
            f"an FMR of {fmr:.3g} needs {needed:,} impostor pairs, and there are {int(impostors):,}; "
            f"add people, or choose a rate of {rounded_up(errors / max(impostors, errors)):g} or more with fmr="
        )


def auc(genuine: Any, impostor: Any) -> float:
    """The area under the ROC: the chance that a genuine score beats an impostor one, with a tie as half."""
    genuine, impostor = _classes(genuine, impostor)
    values = genuine.values.astype(np.float64)
    beaten = (impostor.below(values) + impostor.below(np.nextafter(values, np.inf))) / (2 * impostor.total)
    return float(np.average(beaten, weights=genuine.counts))


def fold_accuracies(scores: np.ndarray, genuine: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each fold's share of right decisions, at the threshold that is most often right on the other folds.

    That lies midway between two of their scores, and is the lowest if several tie. NaN is a rejection.
    """
    accuracies = []
    for own in (folds == fold for fold in np.unique(folds)):
        sides = Distribution(scores[~own & genuine]), Distribution(scores[~own & ~genuine])
        values = np.union1d(*(side.values for side in sides)).astype(np.float64)
        thresholds = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
        best = thresholds[np.argmax(sides[1].below(thresholds) - sides[0].below(thresholds))]
        accuracies.append(np.mean((scores[own].astype(np.float64) >= best) == genuine[own]))
    return np.array(accuracies)


def cllr(genuine: Any, impostor: Any) -> float:
    """The cost in bits of reading the scores as natural-log likelihood ratios (Brümmer and du Preez 2006)."""
    genuine, impostor = _classes(genuine, impostor)
    costs = _mean_softplus(-genuine.values, genuine.counts), _mean_softplus(impostor.values, impostor.counts)
    return sum(costs) / (2 * math.log(2))


def min_cllr(genuine: Any, impostor: Any) -> float:
    """:func:`cllr` after the best monotonic calibration, by pooling adjacent violators."""
    genuine, impostor = _classes(genuine, impostor)
    # A pool can only begin at a genuine score, so the impostors between two of those count as one bin.
    edges = np.concatenate([[-np.inf], np.unique(genuine.values)])
    shares = np.stack([np.diff(side.below(edges), append=side.total) / side.total for side in (genuine, impostor)])
    shares = shares[:, shares.any(0)]
    while not (rises := np.diff(shares[0] / shares.sum(0)) > 0).all():
        shares = np.add.reduceat(shares, np.flatnonzero(np.concatenate([[True], rises])), axis=1)
    with np.errstate(divide="ignore"):
        ratios = np.log(shares[0] / shares[1])
    return cllr(*(Distribution(ratios[share > 0], share[share > 0]) for share in shares))


def discard_curve(errors: Any, quality: Any, fractions: Any) -> np.ndarray:
    """The error rate left after discarding up to each of ``fractions`` of the pairs, lowest quality first.

    Args:
        errors: Which pairs are errors, at a fixed threshold.
        quality: Each pair's lower quality. Tied pairs are discarded together, and NaN first.
    """
    quality = np.nan_to_num(as_array(quality), nan=-np.inf)
    order = np.argsort(quality)
    quality, left = quality[order], np.cumsum(as_array(errors)[order][::-1])[::-1]
    most = np.minimum(np.asarray(fractions) * len(quality) + 1e-9, len(quality) - 1).astype(int)
    discarded = np.searchsorted(quality, quality[most])
    return left[discarded] / (len(quality) - discarded)


def rounded_up(rate: float) -> float:
    """``rate`` rounded up to one significant digit, to be named as advice."""
    unit = 10.0 ** math.floor(math.log10(rate))
    return math.ceil(rate / unit) * unit


def _classes(genuine: Any, impostor: Any) -> tuple[Distribution, Distribution]:
    classes = Distribution.of(genuine), Distribution.of(impostor)
    for name, side in zip(("genuine", "impostor"), classes, strict=True):
        if not side.total:
            raise InputError(f"there are no {name} scores, and an error rate needs both genuine and impostor pairs")
    return classes


def _mean_softplus(values: np.ndarray, weights: np.ndarray | None) -> float:
    costs = np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
    return float(costs.mean(dtype=np.float64) if weights is None else np.average(costs, weights=weights))


def _gap(genuine: Distribution, impostor: Distribution) -> Callable[[float], int]:
    """FNMR − FMR as a rising function of the threshold, scaled to whole numbers so that ties are exact."""
    return lambda threshold: (
        genuine.below(threshold).item() * impostor.total
        - (impostor.total - impostor.below(threshold).item()) * genuine.total
    )


def _crossing(genuine: Distribution, impostor: Distribution) -> float:
    """The highest of the scores at which the two error rates are closest, or infinity."""
    gap = _gap(genuine, impostor)
    candidates = [math.inf]
    for side in (genuine, impostor):
        position = bisect_left(side.values, 0, key=gap)
        candidates += side.values[max(position - 1, 0) : position + 1].tolist()
    return min(candidates, key=lambda threshold: (abs(gap(threshold)), -threshold))


def _is_on_a_gpu(scores: Any) -> bool:
    return not getattr(scores, "is_cpu", True) and str(scores.dtype) == "torch.float32"


def _bracket(genuine: Any, impostor: Any) -> tuple[Any, Any]:
    """Scores with the same EER in which all that lie well away from its threshold are merely counted."""
    if len(genuine) + len(impostor) < 16 * _PILOT:
        return genuine, impostor
    picks = np.random.default_rng(0).random(_PILOT)
    pilots = [
        Distribution(side if len(side) <= _PILOT else side[(picks * len(side)).astype(int)])
        for side in (genuine, impostor)
    ]
    if not all(pilot.total for pilot in pilots):
        return genuine, impostor
    curve = roc(*pilots)
    gap = curve.fnmr - curve.fmr
    slack = 6 * math.sqrt(2 * np.maximum(curve.fmr, curve.fnmr).min() / _PILOT) + 8 / _PILOT
    first, last = np.searchsorted(gap, [-slack, slack])
    dtype = np.result_type(*(pilot.values for pilot in pilots))
    low, high = curve.thresholds[[max(first - 1, 0), min(last, len(gap) - 1)]].astype(dtype)

    def narrow(scores: Any) -> Distribution:
        on_host = isinstance(scores, np.ndarray)
        lower, upper = (low, high) if on_host else (float(low), float(high))
        not_under, over = scores >= lower, scores >= upper
        inside = as_array(scores[not_under ^ over])
        counts = [np.count_nonzero(mask) if on_host else int(mask.sum()) for mask in (scores < lower, over)]
        return Distribution(np.r_[inside, np.array([-np.inf, high])], np.r_[np.ones(len(inside), int), counts])

    narrowed = narrow(genuine), narrow(impostor)
    exact_gap = _gap(*narrowed)
    return narrowed if exact_gap(low) <= 0 <= exact_gap(high) else (genuine, impostor)
