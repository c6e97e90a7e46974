"""Running a per-pair formula as one fused kernel, when the job repays compiling it."""

import logging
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
_ONE_LOOP["force_pointwise_cat"] = True  # And each part of a concatenation by a kernel of its own.


class Compiled:
    """``function`` as fused kernels, for inputs of any size.

    Where compiling fails, as it does without a compiler or a cache that it can write, it goes on running eagerly.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.failed = function, False
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if not self.failed:
            try:
                self._compiled = self._compiled or torch.compile(self.function, dynamic=True, options=_ONE_LOOP)
                return self._compiled(*arguments)
            except Exception as error:  # A fault of the function itself is raised again by the eager run.
                found = self.function(*arguments)
                log.info("Running without torch.compile: %s", first_line(error))
                self.failed = True
                return found
        return self.function(*arguments)


class Kernel:
    """``formula(scores, probe, gallery, *constants)``, compiled for large jobs and run in cache for the others.

    ``probe`` and ``gallery`` are (..., P, 1) and (..., 1, G) beside ``scores`` (P, G).

    Args:
        break_even: The number of pairs whose eager time matches the time to compile. A job that large is compiled, and
            so is any that follows a tenth as many pairs, since a process that comes back for more will likely go on.
    """

    def __init__(self, formula: Callable[..., Tensor], break_even: float) -> None:
        self.formula, self.break_even = formula, break_even
        self.compiled = Compiled(formula)
        self._seen = 0

    def __call__(self, job: int, scores: Tensor, probe: Tensor, gallery: Tensor, *constants: Any) -> Tensor:
        if scores.ndim == 1 or scores.numel() <= _CACHE_SIZED or torch.is_grad_enabled():
            return self.formula(scores, probe, gallery, *constants)
        self._seen += scores.numel()
        if not self.compiled.failed and (job >= self.break_even or self._seen > max(job, self.break_even / 10)):
            return self.compiled(scores, probe, gallery, *constants)
        if not scores.is_cpu:
            return self.formula(scores, probe, gallery, *constants)
        result = torch.empty_like(scores)
        for rows in spans(len(scores), max(1, _CACHE_SIZED // scores.shape[1])):
            result[rows] = self.formula(scores[rows], probe[..., rows, :], gallery, *constants)
        return result
