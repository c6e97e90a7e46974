"""Saving a model, and telling the user what it gained."""

from collections.abc import Mapping
from typing import Any

from qfr_torch.commands.job import Job
from qfr_torch.commands.options import Options
from qfr_torch.metrics.rates import rounded_up
from qfr_torch.model.verifier import Verifier
from qfr_torch.report.headline import headline
from qfr_torch.report.tables import as_text, main_table, percent


def save_model(job: Job[Options], verifier: Verifier, more: Mapping[str, Any] | None = None) -> None:
    """Writes ``model.pt``, and ``metrics.json`` with any ``more``. A model that is there is kept under another name."""
    verifier.save(job.out.draft("model.pt"))
    job.write_metrics({"methods": {}} | verifier.held_out | dict(more or {}))
    if kept := job.out.keep_model():
        job.say(f"{kept.parent} held a model already, which is kept as {kept.name}.")
    fmr = verifier.method.fmr
    if methods := verifier.held_out.get("methods"):
        table = as_text(main_table(methods, fmr))
        job.say("\n".join(["", "On people held out inside training:", *headline(methods, fmr), "", table]))
    if not verifier.calibration.supports(fmr):
        job.say(
            f"\nIt has no threshold for an FMR of {percent(fmr)}. Add people, or decide at "
            f"fmr={rounded_up(verifier.calibration.lowest_rate):g} or more."
        )
