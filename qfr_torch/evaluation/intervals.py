"""Confidence intervals that resample people, since pairs that share a person are not independent."""

from typing import NamedTuple

import numpy as np

from qfr_torch.evaluation.distribution import tail_ranks

REPLICATES = 200
_DETAIL = 5000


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
        people: (T, 2) each side's person, from 0 to ``count``; or −1 where nobody is named, and pairs are resampled.
        rates: (F,) false match rates.
    """
    # Errors come from low genuine and high impostor scores, so those are kept singly and the rest merged.
    hits, hit_weights = _condense(np.flatnonzero(genuine), scores, weights)
    misses, miss_weights = _condense(np.flatnonzero(~genuine), -scores, weights)
    thresholds = np.concatenate([np.union1d(scores[hits], scores[misses]), [np.inf]])
    rejected, accepted = (
        np.searchsorted(scores[hits], thresholds),
        np.searchsorted(-scores[misses], -thresholds, "right"),
    )
    (owners, _), (first, second) = people[hits].T, people[misses].T
    generator, eers, fnmrs = np.random.default_rng(0), [], []
    for replicate in range(REPLICATES + 1):
        drawn = hit_weights, miss_weights
        if replicate and count:
            times = np.bincount(generator.integers(count, size=count), minlength=count).astype(float)
            drawn = hit_weights * times[owners], miss_weights * times[first] * times[second]
        elif replicate:
            drawn = hit_weights * generator.poisson(size=len(hits)), miss_weights * generator.poisson(size=len(misses))
        fnmr, fmr = _shares(drawn[0])[rejected], _shares(drawn[1])[accepted]
        crossing = np.abs(fmr - fnmr).argmin()
        eers.append((fmr[crossing] + fnmr[crossing]) / 2)
        fnmrs.append(fnmr[np.searchsorted(-fmr, -rates * (1 + 1e-9)).clip(max=len(fnmr) - 1)])
    return Replicates(np.array(eers), np.array(fnmrs))


def interval(replicates: np.ndarray, value: np.ndarray | float) -> np.ndarray:
    """The 95% interval (2, ...) of a rate. ``value`` is exact, where the replicates may rest on a sample of pairs."""
    return (np.nanquantile(replicates[1:], [0.025, 0.975], axis=0) - replicates[0] + value).clip(0, 1)


def _condense(pairs: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pairs = pairs[np.argsort(keys[pairs])]
    edges = tail_ranks(len(pairs), _DETAIL)
    return pairs[(edges[:-1] + edges[1:]) // 2], np.add.reduceat(weights[pairs], edges[:-1])


def _shares(weights: np.ndarray) -> np.ndarray:
    cumulative = np.concatenate([[0], weights.cumsum()])
    with np.errstate(invalid="ignore"):
        return cumulative / cumulative[-1]
