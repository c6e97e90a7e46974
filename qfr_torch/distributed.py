"""Sharing work among the processes that ``torchrun`` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


def world_size() -> int:
    """How many processes share the work."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    """This process's number. Process 0 alone writes what all have made."""
    return dist.get_rank() if world_size() > 1 else 0


def share(count: int) -> slice:
    """This process's share of ``count`` rows."""
    return slice(count * rank() // world_size(), count * (rank() + 1) // world_size())


def gather(value: T) -> list[T]:
    """Every process's ``value``, in order of rank. It also makes them wait for each other."""
    if world_size() == 1:
        return [value]
    values = [value] * world_size()
    dist.all_gather_object(values, value)
    return values


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Joins the other processes, if ``torchrun`` started any, and yields this one's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()
