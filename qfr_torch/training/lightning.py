"""The training engine, on Lightning."""

from __future__ import annotations

import logging
import math
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.base.progress import progress

_TOLERANCE = 1e-5
_MOST_LBFGS_ROUNDS = 20
_VALIDATIONS = 20
_ONE_AT_A_TIME = threading.RLock()
"""Silencing Lightning changes settings of the whole process, which two threads would restore in the wrong order."""


@dataclass(frozen=True)
class LightningEngine:
    """Runs each fit as a Lightning module; see :class:`qfr_torch.backends.engine.Engine`.

    Attributes:
        writer: Where the curves go, under ``name``.
        processes: Those that share each batch of :meth:`descend`.
    """

    seed: int = 0
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    writer: SummaryWriter | None = None
    name: str = "fit"
    validate: Callable[[], float] | None = None
    processes: Processes = ALONE

    def with_validation(self, name: str, validate: Callable[[], float]) -> LightningEngine:
        return replace(self, name=f"{self.name}/{name}", validate=validate)

    def unwatched(self) -> LightningEngine:
        return replace(self, writer=None)

    def iterate(self, module: nn.Module, update: Callable[[], Tensor], steps: int) -> None:
        self._run(Fit(self, module, lambda _: update().detach(), None, "log_likelihood", _TOLERANCE), range(steps))

    def minimise(self, module: nn.Module, loss: Callable[[], Tensor]) -> None:
        def lbfgs() -> torch.optim.Optimizer:
            return torch.optim.LBFGS(module.parameters(), history_size=20, line_search_fn="strong_wolfe")

        self._run(Fit(self, module, lambda _: loss(), lbfgs, "loss", _TOLERANCE), range(_MOST_LBFGS_ROUNDS))

    def descend(
        self,
        module: nn.Module,
        loss: Callable[[Tensor], Tensor],
        batches: Iterable[Tensor],
        optimisers: Callable[[], Any],
    ) -> None:
        own = slice(self.processes.rank, None, self.processes.count)
        self._run(Fit(self, module, lambda batch: loss(batch[..., own]), optimisers, "loss"), batches, stochastic=True)

    def _run(self, fit: Fit, batches: Iterable[Any], stochastic: bool = False) -> None:
        steps = len(batches) if isinstance(batches, Sized) else None
        fit.validate_every = max(1, (steps or 400) // _VALIDATIONS)
        placement: dict[str, Any] = {"accelerator": "cpu", "devices": 1, "plugins": LightningEnvironment()}
        if stochastic and self.processes.count > 1:
            local = int(os.environ["LOCAL_WORLD_SIZE"])
            placement = {"accelerator": self.device.type, "devices": local, "num_nodes": self.processes.count // local}
            placement["strategy"] = DDPStrategy(process_group_backend=torch.distributed.get_backend())
        elif stochastic and self.device.type == "cuda":
            placement |= {"accelerator": "cuda", "devices": [self.device.index or 0]}
        with _ONE_AT_A_TIME, _quiet(), torch.enable_grad():
            trainer = pl.Trainer(max_epochs=1, barebones=True, use_distributed_sampler=False, **placement)
            try:
                trainer.fit(fit, iter(progress(batches, "training", steps)))
            except SystemExit as stop:
                # Lightning turns Ctrl-C into an exit, which is not a library's to choose.
                raise (stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop) from None


class Fit(pl.LightningModule):
    """One fit: a step for each batch, by an optimiser or, without one, by the step's own update.

    With a ``tolerance`` it stops once the value of a step has settled.
    """

    def __init__(
        self,
        engine: LightningEngine,
        module: nn.Module,
        step: Callable[[Any], Tensor],
        optimisers: Callable[[], Any] | None,
        curve: str,
        tolerance: float | None = None,
    ) -> None:
        super().__init__()
        self.engine, self.module, self.step, self.optimisers = engine, module, step, optimisers
        self.curve, self.tolerance = curve, tolerance
        self.automatic_optimization = optimisers is not None
        self.validate_every, self.last = 1, math.inf
        self.on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self) -> None:
        """Gives SIGTERM back to the calling program. Lightning's handler would end it as if all had gone well."""
        if threading.current_thread() is threading.main_thread() and self.on_sigterm is not None:
            signal.signal(signal.SIGTERM, self.on_sigterm)

    def configure_optimizers(self) -> Any:
        return None if self.optimisers is None else self.optimisers()

    def training_step(self, batch: Any) -> Tensor:
        return self.step(batch)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        writer, validate = self.engine.writer, self.engine.validate
        if writer is not None:
            writer.add_scalar(f"{self.engine.name}/{self.curve}", outputs["loss"], batch_idx)
            if validate is not None and batch_idx % self.validate_every == 0:
                writer.add_scalar(f"{self.engine.name}/validation_eer", validate(), batch_idx)
        if self.tolerance is not None:
            self.trainer.should_stop = abs(float(outputs["loss"]) - self.last) < self.tolerance
            self.last = float(outputs["loss"])


@contextmanager
def _quiet() -> Iterator[None]:
    """Silences Lightning's announcements and advice, which concern no user of a back end."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
