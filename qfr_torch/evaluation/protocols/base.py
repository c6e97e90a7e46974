"""What every protocol does."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from qfr_torch.base.errors import InputError, some
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials


@dataclass(frozen=True)
class Split:
    """A fit sees ``training``, in which any ``development`` trials set the threshold, and is tested on ``test``.

    Attributes:
        whole_list: The list whose folds give an accuracy, if ``test`` is one of them.
    """

    name: str
    test: Trials
    training: Trials | None = None
    development: Trials | None = None
    whole_list: Trials | None = None


class Protocol:
    """Says which pairs there are, and who is tested in turn. A subclass needs only :meth:`tested_rows`."""

    thresholds: ClassVar[str | None] = None
    """The kind, ``global`` or ``client``, that methods in LDA space use by default."""

    def trials(
        self, samples: Samples | None, scores: Comparisons | None, listed: Comparisons | None, seed: int
    ) -> Trials:
        """All the trials, from the samples, any black box's ``scores`` and any ``listed`` pairs."""
        return define_trials(samples, scores, listed)

    def tested_rows(self, trials: Trials, seed: int) -> dict[str, Tensor]:
        """For each split by name, the mask of the ``trials.rows`` that it tests. The other rows train."""
        raise NotImplementedError

    def split(self, trials: Trials, name: str, tested: Tensor) -> Split:
        """The split that tests the mask of rows ``tested``."""
        return Split(name, trials.among(tested), trials.among(~tested))

    def splits(self, trials: Trials, seed: int) -> tuple[int, Iterator[Split]]:
        """How many splits there are, and each in turn. Refuses one that would test a person whom it trains on."""
        masks = self.tested_rows(trials, seed)
        for name, tested in masks.items() if trials.people is not None else ():
            people = trials.known_people.numpy()
            if (both := np.isin(people, people[~tested.numpy()]) & tested.numpy()).any():
                names = np.unique(trials.rows.column("subjects")[both])
                raise InputError(f"{some(names)}: both tested in {name} and trained on; keep each person on one side")
        return len(masks), (self.split(trials, name, tested) for name, tested in masks.items())


def numbers_by_person(trials: Trials, column: str) -> Tensor:
    """The values of a text ``column`` as a number for each row, once it is sure that no person has two."""
    pairs = np.unique(np.column_stack([trials.samples.column("subjects"), trials.samples.column(column)]), axis=0)
    people, counts = np.unique(pairs[:, 0], return_counts=True)
    if (counts > 1).any():
        raise InputError(f"{some(people[counts > 1])}: in two {column}, so tested after training; give each person one")
    return trials.rows.numbered(column)
