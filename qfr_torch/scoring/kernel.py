"""Running a per-pair formula as one fused kernel, when the job repays compiling it."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from qfr_torch.codes import spans

log = logging.getLogger(__name__)

_CACHE_SIZED = 2**17


class Kernel:
    """``formula(scores, probe, gallery, *constants)``, compiled for large jobs and run in cache for the others.

    ``probe`` and ``gallery`` are (..., P, 1) and (..., 1, G) beside ``scores`` (P, G). Where compiling fails, as it does
    without a C++ compiler, the same formula goes on running eagerly.

    Args:
        break_even: The number of pairs, in one job or in all so far, whose eager time matches the time to compile.
    """

    def __init__(self, formula: Callable[..., Tensor], break_even: float) -> None:
        self.formula, self.break_even = formula, break_even
        self._compiled: Callable[..., Tensor] | None = None
        self._seen = 0

    def __call__(self, job: int, scores: Tensor, probe: Tensor, gallery: Tensor, *constants: Any) -> Tensor:
        if scores.ndim == 1 or scores.numel() <= _CACHE_SIZED or torch.is_grad_enabled():
            return self.formula(scores, probe, gallery, *constants)
        self._seen += scores.numel()
        if max(job, self._seen) >= self.break_even:
            try:
                self._compiled = self._compiled or torch.compile(self.formula, dynamic=True)
                return self._compiled(scores, probe, gallery, *constants)
            except torch._dynamo.exc.TorchDynamoException as error:
                log.info("Scoring without torch.compile: %s", str(error).partition("\n")[0])
                self.break_even = float("inf")
        if not scores.is_cpu:
            return self.formula(scores, probe, gallery, *constants)
        result = torch.empty_like(scores)
        for rows in spans(len(scores), max(1, _CACHE_SIZED // scores.shape[1])):
            result[rows] = self.formula(scores[rows], probe[..., rows, :], gallery, *constants)
        return result
