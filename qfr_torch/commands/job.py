"""What every command has: its options, a device, a folder of results, and a way to speak."""

import json
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from qfr_torch.base.errors import InputError
from qfr_torch.base.processes import Processes, join_processes
from qfr_torch.base.structured import structured
from qfr_torch.commands.options import SCHEMAS, Options
from qfr_torch.commands.output_folder import OutputFolder
from qfr_torch.commands.overrides import PATHS

T = TypeVar("T")
OptionsT_co = TypeVar("OptionsT_co", bound=Options, covariant=True)

_SHARED_BY_PROCESSES = ("embed", "train", "evaluate", "score")
_WRITE_A_MODEL = ("train", "adapt")


@dataclass(frozen=True)
class Job(Generic[OptionsT_co]):
    """One run of a command. With several processes, only the first prints and writes.

    Attributes:
        options: Checked and typed.
        config: The same as Hydra composed them, to be saved.
    """

    command: str
    options: OptionsT_co
    config: DictConfig
    device: torch.device
    processes: Processes
    out: OutputFolder

    @property
    def first(self) -> bool:
        """Whether this is the process that prints and writes."""
        return self.processes.rank == 0

    def required(self, name: str, value: T | None) -> T:
        """The ``value`` of the option ``name``, which must be given."""
        if value is None:
            raise InputError(f"qfr {self.command} needs {name}=; see qfr {self.command} --help")
        return value

    def say(self, text: str) -> None:
        """Prints ``text``."""
        if self.first:
            print(text, flush=True)

    def in_shares(self, own: int) -> str:
        """How the work was shared, as the end of a sentence, given this process's ``own`` part."""
        shares = self.processes.gather(own)
        return f", shared among {len(shares)} processes as {', '.join(map(str, shares))}" if len(shares) > 1 else ""

    def write_table(self, name: str, columns: Mapping[str, Any]) -> None:
        """Writes a CSV file."""
        from qfr_torch.io.writing import write_table

        if self.first:
            write_table(self.out.draft(name), columns)

    def write_metrics(self, content: Mapping[str, Any]) -> None:
        """Writes ``metrics.json``, and beside it the config that gave it."""
        # JSON has no NaN, which an interval on a handful of pairs can be.
        strict = json.loads(json.dumps(content), parse_constant=lambda _: None)
        self.out.draft("metrics.json").write_text(json.dumps(strict, indent=2) + "\n", "utf-8")
        OmegaConf.save(self.config, self.out.draft("qfr_config.yaml"), resolve=True)


def run(command: str, config: DictConfig) -> None:
    """Checks the options, runs the command, and says what it wrote."""
    options = structured(SCHEMAS[command], cast(Mapping[str, Any], config), f"qfr {command}")
    hydra = HydraConfig.get()
    sweeping = hydra.mode == RunMode.MULTIRUN
    folder = Path(hydra.runtime.output_dir if sweeping else str(config.out)).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file; name a folder")
    with join_processes(_device(options.device)) as (processes, device):
        if processes.count > 1 and command not in _SHARED_BY_PROCESSES:
            raise InputError(f"only {', '.join(_SHARED_BY_PROCESSES)} share their work; run {command} without torchrun")
        out = OutputFolder(
            processes.gather(folder)[0], "model" if command in _WRITE_A_MODEL else command, _inputs(config)
        )
        job = Job(command, options, config, device, processes, out)
        if sweeping:
            job.say(f"\n[{hydra.job.num}] {' '.join(hydra.overrides.task)}")
        with out.transaction() if job.first else nullcontext():
            import_module(f"qfr_torch.commands.{command}").run(job)
        if out.written:
            job.say("\n".join(["", "Wrote", *(f"  {path}" for path in out.written)]))


def _inputs(config: DictConfig) -> dict[Path, str]:
    """The files that the options name, each with its option. A checkpoint may be replaced, since a copy is kept."""
    inputs = {}
    for option in sorted(PATHS - {"out", "checkpoint"}):
        value = OmegaConf.select(config, option)
        for source in value if OmegaConf.is_list(value) else [value] * (value is not None):
            inputs[Path(os.path.expanduser(str(source)))] = option  # noqa: PTH111 (pathlib raises on "~draft.csv")
    return inputs


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but PyTorch finds no CUDA device; use device=cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
