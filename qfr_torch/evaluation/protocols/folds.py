"""Cross-validation by person, by a trial list's own folds or by two groups of clients; and testing with no fit."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance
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


class ListFolds(Protocol):
    """Tests every pair of each fold, by a fit on the people of the other folds, less any who are in that one too.

    Where the samples name their people, all of those people's images and pairs train, which LFW calls unrestricted.
    Otherwise only the listed pairs do.
    """

    def splits(self, trials: Trials, seed: int) -> tuple[int, Iterator[Split]]:
        if (folds := trials.folds) is None or len(numbers := folds.unique().tolist()) < 2:
            raise InputError("protocol=list needs trials= with folds of their own, such as LFW's; use protocol=folds")
        named = trials if trials.people is not None else _with_linked_people(trials)
        every_pair = trials.people is not None and trials.given is None

        def split(number: int) -> Split:
            test, people = trials.only(folds == number), named.known_people
            rows = ~torch.isin(people, people[test.pairs.rows]) & torch.isin(people, people[trials.pairs.rows])
            if not rows.any():
                raise InputError(
                    "the list's folds share all their people, so none is left to fit on; use protocol=folds"
                )
            training = define_trials(trials.images_of(rows)) if every_pair else named.among(rows)
            return Split(f"fold_{number}", test, training, whole_list=trials)

        return len(numbers), map(split, numbers)


def _with_linked_people(trials: Trials) -> Trials:
    """``trials`` whose people are the sets of rows that genuine pairs link."""
    people = connected_sets(trials.pairs[trials.pairs.genuine].rows.T, len(trials.rows))
    samples = trials.samples
    of_images = people if samples.templates is None else people[first_appearance(samples.templates)[1]]
    named = replace(trials, samples=samples.replace(subjects=of_images))
    return replace(named, people=named.rows.numbered())


class Groups(Protocol):
    """A world set, and two groups that each set the other's threshold of equal errors (Sadeghi and Kittler 2006)."""

    def trials(
        self, samples: Samples | None, scores: Comparisons | None, listed: Comparisons | None, seed: int
    ) -> Trials:
        return define_trials(_with_groups(samples, seed), scores, listed)

    def tested_rows(self, trials: Trials, seed: int) -> dict[str, Tensor]:
        numbers_by_person(trials, "groups")
        masks = {name: torch.from_numpy(trials.rows.groups == name) for name in ("g1", "g2")}
        if not all(mask.any() for mask in masks.values()):
            raise InputError("this protocol needs people in both groups, g1 and g2")
        return masks

    def split(self, trials: Trials, name: str, tested: Tensor) -> Split:
        other = ~tested & torch.from_numpy(trials.rows.groups != "world")
        return Split(name, trials.among(tested), trials.among(~tested), trials.among(other))


def _with_groups(samples: Samples | None, seed: int) -> Samples:
    """``samples`` with what they lack of that layout.

    Half of the people are the world set and a quarter each group, and the first half of a client's images enrol.
    """
    if samples is None or samples.subjects is None:
        raise InputError("protocol=groups needs samples with subjects; give them with data.path=")
    people = samples.numbered().numpy()
    sizes = np.bincount(people)
    groups, roles = samples.groups, samples.roles
    if groups is None:
        groups = np.array(["world", "g1", "world", "g2"])[deal(torch.from_numpy(people), 4, seed).numpy()]
    if roles is None:
        place = np.lexsort((samples.names, people)).argsort() - (sizes.cumsum() - sizes)[people]
        roles = np.select([groups == "world", 2 * place < sizes[people]], ["train", "enrol"], "probe")
    return samples.replace(groups=groups, roles=roles)
