"""Sharing work among the processes that ``torchrun`` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


@dataclass(frozen=True)
class Processes:
    """The processes that share a job. The default is this one alone, even inside another program's process group.

    Attributes:
        rank: This process's number. Process 0 alone writes what all have made.
        count: How many there are.
    """

    rank: int = 0
    count: int = 1

    def share(self, rows: int) -> slice:
        """This process's share of so many ``rows``."""
        return slice(rows * self.rank // self.count, rows * (self.rank + 1) // self.count)

    def gather(self, value: T) -> list[T]:
        """Every process's ``value``, in order of rank. It also makes them wait for each other."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values


ALONE = Processes()


@contextmanager
def join_processes(device: torch.device) -> Iterator[tuple[Processes, torch.device]]:
    """Joins the other processes, if ``torchrun`` started any, and yields them and this one's own device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(), device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Processes(dist.get_rank(), dist.get_world_size()), device
    finally:
        dist.destroy_process_group()
