"""Counting more scores than memory holds, where they lie."""

import numpy as np
import torch
from torch import Tensor

from qfr_torch.metrics.distribution import Distribution

_BINS_ON_A_CPU, _BINS_ON_A_GPU = 2**18, 2**12
"""A GPU counts fastest into as many as fit in its shared memory. The exact tail makes up for their width."""
_EXACT_COUNTS = 2**24
"""``histc`` counts in float32, which is exact up to here."""
_MOST_IN_THE_TAIL = 2**23


class Histogram:
    """Counts of scores in equal bins from ``low`` to ``high``. A score beyond either end joins the last bin there.

    On a GPU the scores from ``tail`` upward are also kept exactly. If they grow too many, the tail starts higher.
    """

    def __init__(self, low: float, high: float, tail: float, device: torch.device) -> None:
        self.low, self.high = low, high if high > low else low + 1
        self.counts = torch.zeros(
            _BINS_ON_A_CPU if device.type == "cpu" else _BINS_ON_A_GPU, dtype=torch.long, device=device
        )
        self._start, self._tail = None if device.type == "cpu" else tail, [self.counts[:0].float()]

    def add(self, scores: Tensor) -> None:
        """Counts ``scores``, which it overwrites. NaN is left out."""
        if self._start is not None:
            self._tail.append(scores[scores >= self._start])
            if sum(map(len, self._tail)) > _MOST_IN_THE_TAIL:
                kept = torch.cat(self._tail).topk(_MOST_IN_THE_TAIL // 4, sorted=False).values
                edge = kept.min()
                self._start, self._tail = float(edge.nextafter(edge + 1 + edge.abs())), [kept[kept > edge]]
        self.counts += self._binned(scores)

    def distribution(self) -> Distribution:
        """The tail's scores, and the other counts at the centres of their bins."""
        tail, bins = torch.cat(self._tail), len(self.counts)
        counts = (self.counts - self._binned(tail.clone())).cpu().numpy()
        used = np.flatnonzero(counts)
        centres = np.minimum(
            self.low + (used + 0.5) * (self.high - self.low) / bins, np.inf if self._start is None else self._start
        )
        return Distribution(np.r_[centres, tail.cpu().numpy()], np.r_[counts[used], np.ones(len(tail), int)])

    def _binned(self, scores: Tensor) -> Tensor:
        chunks = scores.clamp_(self.low, self.high).flatten().split(_EXACT_COUNTS)
        return torch.stack([chunk.histc(len(self.counts), self.low, self.high) for chunk in chunks]).long().sum(0)
