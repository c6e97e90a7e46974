"""Writing TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from qfr_torch.report.tables import Figures


def open_writer(folder: Path, ending: str) -> SummaryWriter:
    """A writer of events in a file in ``folder`` whose name has this ``ending``, to be used in a ``with`` block."""
    # The writer takes a path with "://" in it for a URL, which an absolute one cannot be.
    return SummaryWriter(str(folder.absolute()), max_queue=1000, filename_suffix=ending)


def log_figures_of(writer: SummaryWriter, methods: Figures, settings: Mapping[str, Mapping[str, Any]]) -> None:
    """Logs each method as a run of the hyperparameter table, with its ``settings`` and its figures."""
    for method, figures in methods.items():
        values = {f"held_out/{name}": figures[name] for name in ("eer", "ter", "cllr", "min_cllr") if name in figures}
        run = "".join(letter if letter.isalnum() else "_" for letter in method)
        plain = {
            name: value for name, value in settings.get(method, {}).items() if isinstance(value, int | float | str)
        }
        writer.add_hparams(plain | {"method": method}, values, run_name=run)
