"""Counting more scores than memory holds."""

import numpy as np
import torch
from torch import Tensor

from qfr_torch.metrics.distribution import Distribution

_BINS = 2**18


class Histogram:
    """Counts of scores in 262,144 equal bins. A score beyond either end joins the last bin there."""

    def __init__(self, low: float, high: float, device: torch.device) -> None:
        self.low, self.width = low, (high - low or 1.0) / _BINS
        self.counts = torch.zeros(_BINS + 1, dtype=torch.long, device=device)

    def add(self, scores: Tensor) -> None:
        """Counts ``scores``, which it overwrites. NaN goes to a spare bin."""
        bins = scores.sub_(self.low).div_(self.width).clamp_(0, _BINS - 1).nan_to_num_(_BINS).int().flatten()
        if bins.is_cpu:
            self.counts += torch.bincount(bins, minlength=_BINS + 1)
        else:
            # bincount would wait for the host to learn the largest bin.
            self.counts.index_add_(0, bins, self.counts.new_ones(()).expand(len(bins)))

    def distribution(self) -> Distribution:
        """The counts, each at the centre of its bin."""
        counts = self.counts[:-1].cpu().numpy()
        used = np.flatnonzero(counts)
        return Distribution(self.low + (used + 0.5) * self.width, counts[used])
