"""Confidence intervals that resample people, since pairs that share a person are not independent."""

import math
from typing import Any, NamedTuple

import numpy as np

from qfr_torch.metrics.distribution import Distribution, tail_ranks
from qfr_torch.metrics.rates import eer, fnmr_curve

REPLICATES = 200
PAIR_NUMBERS = 2**16
"""Unnamed pairs are numbered modulo this, so that two methods draw the same ones."""
_DEVIATIONS, _FEWEST_RESAMPLED = 1.96, 10
_DETAIL = 5000
"""So many of each class's worst scores are resampled singly; see :func:`tail_ranks`."""


class Replicates(NamedTuple):
    """The EER (R,), and the FNMR (R, F) at some false match rates, in each resampling; first, without resampling."""

    eer: np.ndarray
    fnmr: np.ndarray


def resample(
    scores: np.ndarray, genuine: np.ndarray, weights: np.ndarray, people: np.ndarray, rates: np.ndarray, count: int
) -> Replicates:
    """The subsets bootstrap: a genuine pair counts as often as its person is drawn, an impostor pair as the product.

    The draws depend only on ``count``, so that the replicates of two methods are paired.

    Args:
        scores, genuine, weights: (T,) for each pair.
        people: (T, 2) each side's person, from 0 to ``count``; where nobody is named, ``count`` is 0, both
            are a number for the pair itself, and pairs are resampled.
        rates: (F,) false match rates.
    """
    # Errors come from low genuine and high impostor scores, so those are kept singly and the rest merged.
    genuine_pairs, genuine_weights = _condense(np.flatnonzero(genuine), scores, weights)
    impostor_pairs, impostor_weights = (each[::-1] for each in _condense(np.flatnonzero(~genuine), -scores, weights))
    genuine_scores, impostor_scores = Distribution(scores[genuine_pairs]), Distribution(scores[impostor_pairs])
    owners, (first, second) = people[genuine_pairs, 0], people[impostor_pairs].T
    generator = np.random.default_rng(0)
    found = Replicates(np.full(REPLICATES + 1, np.nan), np.full((REPLICATES + 1, len(rates)), np.nan))
    for replicate in range(REPLICATES + 1):
        drawn = genuine_weights, impostor_weights
        if replicate:
            times = _times(generator, count)
            drawn = genuine_weights * times[owners], impostor_weights * times[first] * (times[second] if count else 1)
        classes = genuine_scores.recounted(drawn[0]), impostor_scores.recounted(drawn[1])
        if all(each.total for each in classes):
            found.eer[replicate], found.fnmr[replicate] = eer(*classes), fnmr_curve(*classes, rates)
    return found


def share_interval(errors: int, trials: int, people: np.ndarray, count: int) -> list[float]:
    """The 95% interval of a false match rate: the wider of Wilson's, and of one that resamples people.

    Args:
        people: (E, 2) as in :func:`resample`, of all the false matches or an even sample of them.
    """
    rate, spread = errors / trials, _DEVIATIONS**2 / trials
    reach = _DEVIATIONS * math.sqrt((rate * (1 - rate) + spread / 4) / trials)
    low, high = ((rate + spread / 2 + sign * reach) / (1 + spread) for sign in (-1, 1))
    if count and len(people) >= _FEWEST_RESAMPLED:
        generator = np.random.default_rng(0)
        draws = (_times(generator, count)[people].prod(1).mean() for _ in range(REPLICATES))
        ends = rate * np.quantile(list(draws), [0.025, 0.975])
        low, high = min(low, ends[0]), max(high, ends[1])
    return [max(float(low), 0.0), min(float(high), 1.0)]


def _times(generator: np.random.Generator, count: int) -> np.ndarray:
    """How often each of ``count`` people is drawn; or if there are none, each pair's number."""
    if not count:
        return generator.poisson(size=PAIR_NUMBERS).astype(float)
    return np.bincount(generator.integers(count, size=count), minlength=count).astype(float)


def interval(replicates: np.ndarray, value: np.ndarray | float) -> np.ndarray:
    """The 95% interval (2, ...) of a rate. ``value`` is exact, where the replicates may rest on a sample of pairs."""
    return (np.nanquantile(replicates[1:], [0.025, 0.975], axis=0) - replicates[0] + value).clip(0, 1)


def _condense(pairs: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``pairs`` in the order of their ``keys``, with each later run merged into its middle pair; and their weights."""
    pairs = pairs[np.argsort(keys[pairs])]
    edges = tail_ranks(len(pairs), _DETAIL)
    return pairs[(edges[:-1] + edges[1:]) // 2], np.add.reduceat(weights[pairs], edges[:-1])


def gain_over(eers: tuple[float, float], replicates: tuple[Replicates, Replicates]) -> dict[str, Any]:
    """The share of a baseline's equal errors that a method does not make, with its paired 95% interval.

    Both arguments hold the method's first. The baseline's rate must be above zero.
    """
    gain = 1 - eers[0] / eers[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = 1 - replicates[0].eer / replicates[1].eer
    spread = np.quantile(gains[np.isfinite(gains)] - gains[0], [0.025, 0.975]) if np.isfinite(gains[0]) else np.nan
    return {"eer": gain, "interval": np.minimum(gain + spread, [1, 1]).tolist()}
