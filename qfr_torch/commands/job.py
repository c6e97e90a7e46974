"""What every command has: its options, a device, a folder to write in, and a last word."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from qfr_torch.commands.overrides import PATHS
from qfr_torch.distributed import gather, process_group, rank
from qfr_torch.errors import InputError, unknown
from qfr_torch.files import atomic

_SHARED_BY_PROCESSES = ("train", "score")
_INPUTS = sorted(PATHS - {"out", "checkpoint"})
_KINDS: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("seed", "top_k"), (int, "a whole number")),
    **dict.fromkeys(("fmr", "fpir"), (float, "a fraction between 0 and 1")),
    **dict.fromkeys(
        ("onnx", "labelled", "report.photos", "data.distance", "data.histogram", "data.perturb"),
        (bool, "true or false"),
    ),
    **dict.fromkeys(("out", "checkpoint", "probe", "probes", "gallery", "trials", "data.path"), (str, "one path")),
    **dict.fromkeys(("device", "protocol", "report.by"), (str, "one name")),
}


@dataclass
class Job:
    """One run of a command. With several processes, only the first prints and writes."""

    command: str
    config: DictConfig
    device: torch.device
    out: Path
    written: list[Path] = field(default_factory=list)

    def plain(self, name: str) -> Any:
        """An option, or a group of them, as plain Python; ``None`` if this command has no such option."""
        value = OmegaConf.select(self.config, name)
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value

    def several(self, name: str) -> list[Any]:
        """An option that may be one value or a list, as a list."""
        value = self.plain(name)
        return value if isinstance(value, list) else [] if value is None else [value]

    def required(self, name: str) -> Any:
        """An option that must be given."""
        if (value := self.plain(name)) is None:
            raise InputError(f"qfr {self.command} needs {name}=; see qfr {self.command} --help")
        return value

    def say(self, text: str) -> None:
        """Prints ``text``."""
        if rank() == 0:
            print(text, flush=True)

    def path(self, name: str) -> Path:
        """Where the result ``name`` goes. The last word lists it, and no input is ever replaced by it."""
        path = self.out / name
        for option in _INPUTS:
            sources = (Path(str(source)).expanduser() for source in self.several(option))
            if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
                raise InputError(f"{path} is the input {option}=, and the result would replace it; choose another out=")
        self.written.append(path)
        return path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """A draft that becomes the result ``name`` once it is whole."""
        with atomic(self.path(name)) as draft:
            yield draft

    def write_table(self, name: str, columns: Mapping[str, Any]) -> None:
        """Writes a CSV file."""
        from qfr_torch.data.writing import write_table

        if rank() == 0:
            write_table(self.path(name), columns)

    def write_metrics(self, content: Mapping[str, Any]) -> None:
        """Writes ``metrics.json``, and beside it the config that gave it."""
        # JSON has no NaN, which an interval on a handful of pairs can be.
        strict = json.loads(json.dumps(content), parse_constant=lambda _: None)
        with self.writing("metrics.json") as draft:
            draft.write_text(json.dumps(strict, indent=2) + "\n", "utf-8")
        with self.writing("qfr_config.yaml") as draft:
            OmegaConf.save(self.config, draft, resolve=True)


def run(command: str, config: DictConfig) -> None:
    """Checks the options that are plain values, runs the command, and says what it wrote."""
    for name, (kind, meaning) in _KINDS.items():
        value = OmegaConf.select(config, name)
        if value is not None and ((isinstance(value, float) and not 0 < value < 1) or type(value) is not kind):
            raise InputError(f"{name} must be {meaning}, not {value!r}")
    if config.seed is None or not 0 <= config.seed < 2**63 or not config.out:
        raise InputError("seed must be 0 or more, and out must name a folder")
    hydra = HydraConfig.get()
    out = Path(hydra.runtime.output_dir if hydra.mode == RunMode.MULTIRUN else config.out).expanduser()
    if out.exists() and not out.is_dir():
        raise InputError(f"out={out} is a file; name a folder")
    with process_group(_device(config.device)) as device:
        if len(outs := gather(out)) > 1 and command not in _SHARED_BY_PROCESSES:
            raise InputError(
                f"only {' and '.join(_SHARED_BY_PROCESSES)} share their work; run {command} without torchrun"
            )
        job = Job(command, config, device, outs[0])
        if hydra.mode == RunMode.MULTIRUN:
            job.say(f"\n[{hydra.job.num}] {' '.join(hydra.overrides.task)}")
        import_module(f"qfr_torch.commands.{command}").run(job)
        if job.written:
            job.say("\n".join(["", "Wrote", *(f"  {path}" for path in job.written)]))


def _device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise unknown("device", name, ("auto", "cpu", "cuda"))
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but PyTorch finds no CUDA device; use device=cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
