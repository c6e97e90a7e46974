"""Cross-validation by person, and testing with no fit at all."""

import warnings

import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.trials import Trials, deal
from qfr_torch.evaluation.protocols.base import Protocol, Split, numbers_by_person
from qfr_torch.numerics.groups import connected_sets

MOST_LOSO_PEOPLE = 1000
_FOLDS = 5


class AllTrials(Protocol):
    """Tests every trial, and fits nothing."""

    def tested_rows(self, trials: Trials, seed: int) -> dict[str, Tensor]:
        return {"all": trials.everyone}

    def split(self, trials: Trials, name: str, tested: Tensor) -> Split:
        return Split(name, trials)


class Folds(Protocol):
    """Tests the pairs inside each of the data's own folds, or of five that it deals."""

    def tested_rows(self, trials: Trials, seed: int) -> dict[str, Tensor]:
        people = trials.known_people
        if trials.rows.folds is None:
            count = min(_FOLDS, len(people.unique()) // 2)
            folds = deal(_kept_together(trials, count), max(count, 1), seed)
        else:
            folds = numbers_by_person(trials, "folds")
        if (count := int(folds.max()) + 1) < 2:
            raise InputError("folds need 4 people or more, in at least two folds; add people, or use protocol=all")
        if trials.layout == "list" and (lost := int((folds[trials.probes] != folds[trials.gallery]).sum())):
            warnings.warn(
                f"{lost:,} of the {len(trials):,} listed pairs join people of two folds, and are not tested",
                stacklevel=1,
            )
        return {f"fold_{number}": folds == number for number in range(count)}


class LeaveOnePersonOut(Protocol):
    """Tests every pair that holds one person. As in Ozay et al. 2009, an impostor pair's other side is trained on."""

    def tested_rows(self, trials: Trials, seed: int) -> dict[str, Tensor]:
        people = trials.known_people.unique()
        if len(people) > MOST_LOSO_PEOPLE:
            raise InputError(
                f"loso fits once a person, for up to {MOST_LOSO_PEOPLE:,}, not {len(people):,}; use protocol=folds"
            )
        return {f"person_{number}": trials.known_people == person for number, person in enumerate(people)}

    def split(self, trials: Trials, name: str, tested: Tensor) -> Split:
        return Split(name, trials.probed_by(tested), trials.among(~tested))


def _kept_together(trials: Trials, folds: int) -> Tensor:
    """Each row's person; or its set of people linked by listed pairs, if those sets are small enough to be folds."""
    people = trials.known_people
    if trials.layout != "list":
        return people
    sets = connected_sets(people[torch.stack([trials.probes, trials.gallery])], int(people.max()) + 1)
    return sets[people] if sets[people].bincount().max() * folds <= 1.5 * len(people) else people
