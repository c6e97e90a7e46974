"""Leaving out the rows that would mislead a fit: failures, repeated photos, and one person under two labels."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch

from qfr_torch.base.errors import some
from qfr_torch.data.templates import Templates
from qfr_torch.data.trials import Trials
from qfr_torch.people.audit import first_copies, labels_of_one_person


@dataclass(frozen=True)
class LeftOut:
    """The names of the ``failures`` to acquire and the ``repeats``; and ``suspects``, pairs of labels of one person."""

    failures: list[str]
    repeats: list[str]
    suspects: list[tuple[str, str]]

    def warn(self) -> None:
        """Names them, in a warning for each kind."""
        findings = {
            "left out of training, with no face or a NaN, infinite or zero embedding": self.failures,
            "left out of training, as repeats of another image": self.repeats,
            "these labels may each be one person, which would spoil the thresholds, so training takes only the first; "
            "merge them if so": [" and ".join(pair) for pair in self.suspects],
        }
        for finding, names in findings.items():
            if names:
                warnings.warn(f"{finding}: {some(names, 10)}", stacklevel=3)


def clean(trials: Trials) -> tuple[Trials, LeftOut]:
    """``trials`` without such rows, and what was left out."""
    failed = Templates.of(trials.samples, trials.samples.failed).sizes == 0
    failures, trials = trials.rows.names[failed.numpy()].tolist(), trials.among(~failed)

    originals, people, subjects = first_copies(trials), trials.known_people, trials.rows.column("subjects")
    repeated = originals != torch.arange(len(originals))
    sharing = {(subjects[originals[row]], subjects[row]) for row in (people[originals] != people).nonzero()[:, 0]}
    repeats, trials = trials.rows.names[repeated.numpy()].tolist(), trials.among(~repeated)

    alike = labels_of_one_person(trials)
    doubles = np.isin(trials.rows.column("subjects"), [smaller for _, smaller in alike])
    suspects = [(str(first), str(second)) for first, second in sorted({*alike, *sharing})]
    return trials.among(torch.from_numpy(~doubles)), LeftOut(failures, repeats, suspects)
