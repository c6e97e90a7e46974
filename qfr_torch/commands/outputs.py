"""Saving a model, and telling the user what it gained."""

import shutil
from collections.abc import Mapping
from itertools import count
from typing import Any

from qfr_torch.commands.job import Job
from qfr_torch.files import atomic
from qfr_torch.report.tables import as_text, finding, main_table
from qfr_torch.verifier import Verifier


def save_model(job: Job, verifier: Verifier, more: Mapping[str, Any] | None = None) -> None:
    """Writes ``model.pt``, and ``metrics.json`` with any ``more``. A model that is there is kept under another name."""
    path = job.path("model.pt")
    if path.exists():
        kept = next(name for number in count(1) if not (name := path.with_suffix(f".{number}.pt")).exists())
        with atomic(kept) as draft:
            shutil.copyfile(path, draft)
        job.say(f"{job.out} held a model already, which is kept as {kept.name}.")
    verifier.save(path)
    job.write_metrics({"methods": {}} | verifier.held_out | dict(more or {}))
    if methods := verifier.held_out.get("methods"):
        job.say(
            "\n".join(["", "On people held out inside training:", as_text(main_table(methods)), "", finding(methods)])
        )
