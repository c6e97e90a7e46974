"""Writing TensorBoard events."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from qfr_torch.distributed import rank
from qfr_torch.report.tables import Figures


@contextmanager
def board(folder: Path) -> Iterator[SummaryWriter | None]:
    """A writer in the first process, and ``None`` in any other."""
    if rank() > 0:
        yield None
        return
    # The writer takes a path with "://" in it for a URL, which an absolute one cannot be.
    with SummaryWriter(str(folder.absolute()), max_queue=1000) as writer:
        yield writer


def log_figures_of(writer: SummaryWriter | None, methods: Figures, settings: Mapping[str, Mapping[str, Any]]) -> None:
    """Logs each method as a run of the hyperparameter table, with its ``settings`` and its figures."""
    if writer is None:
        return
    for method, figures in methods.items():
        values = {f"held_out/{name}": figures[name] for name in ("eer", "ter", "cllr", "min_cllr") if name in figures}
        run = "".join(letter if letter.isalnum() else "_" for letter in method)
        plain = {
            name: value for name, value in settings.get(method, {}).items() if name != "name" and value is not None
        }
        writer.add_hparams(plain | {"method": method}, values, run_name=run)
