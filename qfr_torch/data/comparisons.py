"""The given scores of one or more black-box matchers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import PathLike
from qfr_torch.data.samples import Samples


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Scores between probes and gallery entries: all of them (dense), or those in ``pairs`` (listed).

    Attributes:
        scores: (K, P, G) or (K, T) for K matchers. Higher means match, and NaN means no score.
            K may be left out for one matcher, and is 0 for a trial list.
        probes: The rows' ``names``, and ``subjects`` where known; or just names. ``None`` if there are only labels.
        gallery: Likewise for the columns.
        pairs: (2, T) rows of ``probes`` and of ``gallery``, if listed.
        labels: (T,) mask of the genuine pairs, where the file says so.
        matchers: A name for each matcher.
        negated: A record that the file held distances, and that ``scores`` are their negatives.
        missing_was: A record of the matcher's code for no score, which is NaN in ``scores``.
        folds: (T,) a number from 0 for each listed pair's fold, where the list has its own.
    """

    scores: Tensor
    probes: Samples | None = None
    gallery: Samples | None = None
    pairs: Tensor | None = None
    labels: Tensor | None = None
    matchers: tuple[str, ...] = ()
    negated: bool = False
    missing_was: float | None = None
    folds: Tensor | None = None

    def __post_init__(self) -> None:
        for side in ("probes", "gallery"):
            if (names := getattr(self, side)) is not None and not isinstance(names, Samples):
                object.__setattr__(self, side, Samples(names=names))
        if self.pairs is not None:
            object.__setattr__(self, "pairs", torch.as_tensor(self.pairs, dtype=torch.long))
        if self.labels is not None:
            object.__setattr__(self, "labels", torch.as_tensor(self.labels) > 0)
        if self.folds is not None:
            object.__setattr__(self, "folds", torch.as_tensor(self.folds).unique(return_inverse=True)[1])
        shape: tuple[int, ...]
        if self.probes is not None and self.gallery is not None:
            shape = (len(self.probes), len(self.gallery)) if self.pairs is None else (self.pairs.shape[1],)
        elif self.labels is not None:
            shape = (len(self.labels),)
        else:
            raise InputError("comparisons need probes and a gallery, or else labels")
        single = getattr(self.scores, "dtype", None) in (torch.float32, np.float32)
        scores = torch.as_tensor(self.scores, dtype=torch.float32 if single else torch.float64)
        scores = scores[None] if scores.ndim == len(shape) else scores
        if scores.shape[1:] != shape:
            raise InputError(f"the scores have the shape {tuple(scores.shape[1:])}, but their labels have {shape}")
        object.__setattr__(self, "scores", scores)
        object.__setattr__(self, "matchers", self.matchers or tuple(map(str, range(len(scores)))))

    @property
    def every_pair(self) -> Tensor:
        """(2, T) the rows of each pair, in the order of the flattened scores; zeros where the scores name nobody."""
        if self.pairs is not None:
            return self.pairs
        if self.scores.ndim == 2:
            return torch.zeros(2, self.scores.shape[1], dtype=torch.long)
        return torch.cartesian_prod(*map(torch.arange, self.scores.shape[1:])).T

    @staticmethod
    def load(paths: PathLike | Sequence[PathLike] = (), **options: Any) -> Comparisons:
        """Reads a score file, or one for each matcher; see :func:`qfr_torch.io.scores.read_scores`."""
        from qfr_torch.io.scores import read_scores

        return read_scores(paths, **options)
