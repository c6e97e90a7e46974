"""Keeping a calling program's autocast and gradients out of this package's arithmetic."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


@contextmanager
def full_precision() -> Iterator[None]:
    """Turns autocast off in this thread, as a block or as a decorator. In 16 bits a score would move by about 0.5."""
    with ExitStack() as stack:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


def inference(function: Function) -> Function:
    """Makes ``function`` run in :func:`full_precision` and without gradients."""
    return cast(Function, full_precision()(torch.no_grad()(function)))
