"""What was tested, on whom and when, so that an auditor can tell one test from another (ISO/IEC 19795)."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from qfr_torch.data.trials import Trials
from qfr_torch.evaluation.grouping import Grouping


def record_of(trials: Trials, grouping: Grouping | None, files: Mapping[str, list[Path]]) -> dict[str, Any]:
    """The date, the population of ``trials``, its network, and the SHA-256 of each named input's ``files``."""
    digests = {name: _digest(paths) for name, paths in files.items() if paths}
    record: dict[str, Any] = {"date": date.today().isoformat(), "network": trials.samples.embedder, "sha256": digests}
    if len(trials.rows) < 2:
        return record
    tested = trials.mask(trials.probes) | trials.mask(trials.gallery)
    failed = trials.samples.failed.numpy()[trials.image_mask(tested).numpy()]
    record |= {"images": len(failed), "failure_to_acquire_rate": float(failed.mean())}
    if trials.samples.templates is not None:
        record["templates"] = int(tested.sum())
    if trials.people is not None:
        sizes = np.unique(trials.samples.column("subjects")[trials.image_mask(tested).numpy()], return_counts=True)[1]
        spread = {"least": int(sizes.min()), "median": float(np.median(sizes)), "most": int(sizes.max())}
        record |= {"people": len(sizes), "images_a_person": spread}
    if grouping is not None:
        counts = np.bincount(grouping.numbers(trials.rows)[tested.numpy()], minlength=len(grouping.names))
        record["groups"] = {name: int(count) for name, count in zip(grouping.names, counts, strict=True) if count}
    return record


def _digest(files: Sequence[Path]) -> str:
    """That of one file; or of several, that of their digests in order, each on a line, less any unreadable."""
    digests = []
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return (
        digests[0]
        if len(digests) == 1
        else hashlib.sha256("".join(f"{each}\n" for each in digests).encode()).hexdigest()
    )
