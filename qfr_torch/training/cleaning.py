"""Leaving out the rows that would mislead a fit."""

import warnings
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import some
from qfr_torch.data.templates import Templates
from qfr_torch.data.trials import Trials, permutation
from qfr_torch.numerics.groups import places_in_groups
from qfr_torch.people.audit import audit

_LARGEST_SHARE, _FEWEST_KEPT = 0.02, 10
"""No person has more than this share of the genuine pairs, or three even shares, unless with ten images or fewer."""


@dataclass(frozen=True)
class LeftOut:
    """What was left out.

    Attributes:
        failures, repeats, wrong_labels: The names of those images.
        suspects: Pairs of labels of one person.
        thinned: The people of whom only some images were taken.
    """

    failures: list[str]
    repeats: list[str]
    wrong_labels: list[str]
    suspects: list[tuple[str, str]]
    thinned: list[str]

    def __add__(self, more: "LeftOut") -> "LeftOut":
        return LeftOut(*(getattr(self, each.name) + getattr(more, each.name) for each in fields(self)))

    def warn(self) -> None:
        """Names them, in a warning for each kind."""
        findings = {
            "left out of training, with no face or a NaN, infinite or zero embedding": self.failures,
            "left out of training, as repeats of another image or frames of one clip": self.repeats,
            "left out of training, as likely to have the wrong label": self.wrong_labels,
            "these labels may each be one person, which would spoil the thresholds, so training takes only the first; "
            "merge them if so": [" and ".join(pair) for pair in self.suspects],
            "training takes only some images of these people, who would outweigh the others": self.thinned,
        }
        for finding, names in findings.items():
            if names:
                warnings.warn(f"{finding}: {some(names, 10)}", stacklevel=3)


def clean(trials: Trials, device: torch.device | None = None) -> tuple[Trials, LeftOut]:
    """``trials`` without such rows, and what was left out. The images are compared on ``device``."""
    failed = Templates.of(trials.samples, trials.samples.failed).sizes == 0
    failures, trials = trials.rows.names[failed.numpy()].tolist(), trials.among(~failed)
    people = trials.known_people
    spare = ~trials.everyone if trials.layout == "list" or not len(people) else surplus(people)
    thinned, trials = np.unique(trials.rows.column("subjects")[spare.numpy()]).tolist(), trials.among(~spare)

    found, names = audit(trials, device), trials.samples.names
    repeats = (found.originals != torch.arange(len(names))).nonzero()[:, 0]
    sharing = torch.stack([found.people[found.originals], found.people], 1)[repeats].tolist()
    pairs = {(first, second) for first, second in [*found.doubles, *sharing] if first != second}
    suspects = [(str(found.labels[first]), str(found.labels[second])) for first, second in sorted(pairs)]
    doubles = np.isin(trials.rows.column("subjects"), found.labels[[smaller for _, smaller in found.doubles]])
    mislabelled = torch.tensor(list(found.wrong), dtype=torch.long)
    dropped = torch.from_numpy(doubles) | trials.mask(repeats) | trials.mask(mislabelled)
    repeated, wrong = (names[rows.numpy()].tolist() for rows in (repeats, mislabelled))
    return trials.among(~dropped), LeftOut(failures, repeated, wrong, suspects, thinned)


def surplus(people: Tensor) -> Tensor:
    """The mask (N,) of randomly drawn rows without which no person outweighs the others."""
    sizes = people.bincount()
    repeated = sizes[sizes > 1].double()
    share, most = max(_LARGEST_SHARE, 3 / max(len(repeated), 1)), int(sizes.max())
    while most > _FEWEST_KEPT:
        kept = repeated.clamp_max(most)
        if (fair := int(0.5 + (0.25 + share * float(kept @ (kept - 1))) ** 0.5)) >= most:
            break
        most = max(fair, _FEWEST_KEPT)
    shuffled = permutation(len(people), 0)
    return places_in_groups(people[shuffled])[shuffled.argsort()] >= most
