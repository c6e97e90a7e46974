"""What a back end asks of the training engine. The maths depends on this, and never on Lightning."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import torch
from torch import Tensor, nn


class Engine(Protocol):
    """Runs a fit's loop, logs its curves and shows its progress."""

    @property
    def seed(self) -> int:
        """For a ``torch.Generator`` of the fit's own. The global one belongs to the calling program."""

    @property
    def device(self) -> torch.device:
        """Where :meth:`descend` runs. The other fits are small, and run on the CPU."""

    def with_validation(self, name: str, validate: Callable[[], float]) -> "Engine":
        """The same engine, logging under ``name``, with the EER that ``validate`` returns beside the loss."""

    def unwatched(self) -> "Engine":
        """The same engine, logging nothing."""

    def iterate(self, module: nn.Module, update: Callable[[], Tensor], steps: int) -> None:
        """Calls ``update``, which changes ``module`` and returns its log-likelihood, until that stops rising."""

    def minimise(self, module: nn.Module, loss: Callable[[], Tensor]) -> None:
        """Minimises a deterministic ``loss`` over the parameters of ``module``, by L-BFGS."""

    def descend(
        self,
        module: nn.Module,
        loss: Callable[[Tensor], Tensor],
        batches: Iterable[Tensor],
        optimisers: Callable[[], Any],
    ) -> None:
        """Takes a step on the mean ``loss`` of each batch; several processes each take a share of its last axis.

        ``module`` and the batches are on :attr:`device` meanwhile, and ``module`` is back on the CPU afterwards.
        ``optimisers`` returns what Lightning's ``configure_optimizers`` would.
        """
