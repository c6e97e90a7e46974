"""Running a per-pair formula as one fused kernel, when the job repays compiling it."""

import logging
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from qfr_torch.base.errors import first_line
from qfr_torch.numerics.blocks import spans

log = logging.getLogger(__name__)

_CACHE_SIZED = 2**17
"""So many float32 scores, and a few temporaries as large, fit in a core's second-level cache."""
_ONE_LOOP: dict[str, Any] = {f"realize_{count}_threshold": 1000 for count in ("opcount", "reads", "acc_reads")}
"""By default the compiler stores each much-used term as a whole tile, which halves the speed."""


class Kernel:
    """``formula(scores, probe, gallery, *constants)``, compiled for large jobs and run in cache for the others.

    ``probe`` and ``gallery`` are (..., P, 1) and (..., 1, G) beside ``scores`` (P, G). Where compiling fails, as it
    does without a C++ compiler or a cache that it can write, the same formula goes on running eagerly.

    Args:
        break_even: The number of pairs whose eager time matches the time to compile. A job that large is compiled, and
            so is any that follows a tenth as many pairs, since a process that comes back for more will likely go on.
    """

    def __init__(self, formula: Callable[..., Tensor], break_even: float) -> None:
        self.formula, self.break_even = formula, break_even
        self._compiled: Callable[..., Tensor] | None = None
        self._seen = 0

    def __call__(self, job: int, scores: Tensor, probe: Tensor, gallery: Tensor, *constants: Any) -> Tensor:
        if scores.ndim == 1 or scores.numel() <= _CACHE_SIZED or torch.is_grad_enabled():
            return self.formula(scores, probe, gallery, *constants)
        self._seen += scores.numel()
        if job >= self.break_even or self._seen > max(job, self.break_even / 10):
            try:
                self._compiled = self._compiled or torch.compile(self.formula, dynamic=True, options=_ONE_LOOP)
                return self._compiled(scores, probe, gallery, *constants)
            except Exception as error:  # A fault of the formula itself is raised again by the eager run below.
                log.info("Scoring without torch.compile: %s", first_line(error))
                self.break_even = math.inf
        if not scores.is_cpu:
            return self.formula(scores, probe, gallery, *constants)
        result = torch.empty_like(scores)
        for rows in spans(len(scores), max(1, _CACHE_SIZED // scores.shape[1])):
            result[rows] = self.formula(scores[rows], probe[..., rows, :], gallery, *constants)
        return result
