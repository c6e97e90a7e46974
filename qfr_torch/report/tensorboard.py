"""Writing TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from qfr_torch.metrics.summary import rate_key
from qfr_torch.report.tables import Figures


def open_writer(folder: Path, ending: str) -> SummaryWriter:
    """A writer of events in a file in ``folder`` whose name has this ``ending``, to be used in a ``with`` block."""
    # The writer takes a path with "://" in it for a URL, which an absolute one cannot be.
    return SummaryWriter(str(folder.absolute()), max_queue=1000, filename_suffix=ending)


def log_figures_of(
    writer: SummaryWriter, methods: Figures, fmr: float, settings: Mapping[str, Mapping[str, Any]]
) -> None:
    """Logs each method as a run of the hyperparameter table, with its ``settings`` and its figures at ``fmr``."""
    for method, figures in methods.items():
        reached = figures.get("reached", {}).get(rate_key(fmr), {})
        rates = {
            "fnmr_at_fmr": figures["fnmr_at_fmr"].get(rate_key(fmr)),
            "fmr_reached": reached.get("fmr"),
            "fnmr_reached": reached.get("fnmr"),
        }
        rates |= {name: figures.get(name) for name in ("eer", "ter", "cllr", "min_cllr", "accuracy", "auc")}
        values = {f"held_out/{name}": rate for name, rate in rates.items() if rate is not None}
        run = "".join(letter if letter.isalnum() else "_" for letter in method)
        plain = {
            name: value for name, value in settings.get(method, {}).items() if isinstance(value, int | float | str)
        }
        writer.add_hparams(plain | {"method": method, "fmr": fmr}, values, run_name=run)
