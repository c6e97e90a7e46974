"""Protocols: which people train, which set the threshold, and which test."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.comparisons import Comparisons
from qfr_torch.data.assembly import define_trials
from qfr_torch.errors import InputError, some, unknown
from qfr_torch.evaluation.banca import BANCA, banca_trials, is_banca
from qfr_torch.samples import Samples
from qfr_torch.trials import Trials, deal, permutation

PROTOCOLS = ("folds", "loso", "groups", "all", *BANCA)
MOST_LOSO_PEOPLE = 1000
_FOLDS = 5


@dataclass(frozen=True)
class Split:
    """A fit sees ``training``, which holds any ``development`` trials, and never a person of ``test``.

    Under ``loso`` the other side of a test impostor pair is a training person, as in paper 1.
    """

    name: str
    test: Trials
    training: Trials | None = None
    development: Trials | None = None


def suitable_protocol(samples: Samples | None, listed: bool, fitted: bool) -> str:
    """The protocol for ``samples``, given whether there is a trial list and whether any method must be ``fitted``."""
    if not fitted and (samples is None or listed or samples.subjects is None):
        return "all"
    if is_banca(samples) and not listed:
        return "banca_p"
    grouped = samples is not None and samples.groups is not None and np.isin(["g1", "g2"], samples.groups).all()
    return "groups" if grouped else "folds"


def protocol_trials(
    protocol: str, samples: Samples | None, scores: Comparisons | None, listed: Comparisons | None, seed: int
) -> Trials:
    """All the trials that ``protocol`` divides."""
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    if protocol in BANCA:
        if scores is not None or listed is not None:
            raise InputError(f"{protocol} makes its own templates and trials; leave out data.scores and trials")
        return banca_trials(samples, protocol)
    return define_trials(_with_groups(samples, seed) if protocol == "groups" else samples, scores, listed)


def splits(protocol: str, trials: Trials, seed: int) -> tuple[int, Iterator[Split]]:
    """How many splits there are, and each in turn."""
    if protocol == "all":
        return 1, iter([Split("all", trials)])
    people = trials.persons
    if protocol == "loso":
        names, count = trials.rows.column("subjects"), len(people.unique())
        if count > MOST_LOSO_PEOPLE:
            raise InputError(
                f"loso fits once a person, for up to {MOST_LOSO_PEOPLE:,}, not {count:,}; use protocol=folds"
            )
        masks = (torch.from_numpy(names == name) for name in np.unique(names))
        return count, (Split(f"person_{n}", trials.probed_by(own), trials.among(~own)) for n, own in enumerate(masks))
    if protocol == "folds":
        if trials.rows.folds is None:
            count = min(_FOLDS, len(people.unique()) // 2)
            folds = deal(_kept_together(trials, count), max(count, 1), seed)
        else:
            folds = _by_person(trials.samples, trials.rows, "folds")
        if (count := int(folds.max()) + 1) < 2:
            raise InputError("folds need 4 people or more, in at least two folds; add people, or use protocol=all")
        if trials.layout == "list" and (lost := int((folds[trials.probes] != folds[trials.gallery]).sum())):
            warnings.warn(
                f"{lost:,} of the {len(trials):,} listed pairs join people of two folds, and are not tested",
                stacklevel=1,
            )
        return count, (Split(f"fold_{n}", trials.among(folds == n), trials.among(folds != n)) for n in range(count))
    _by_person(trials.samples, trials.rows, "groups")
    first, second = (torch.from_numpy(trials.rows.groups == name) for name in ("g1", "g2"))
    if not (first.any() and second.any()):
        raise InputError(f"{protocol} needs people in both groups, g1 and g2")
    turns = (("g1", first, second), ("g2", second, first))
    return 2, (Split(name, trials.among(own), trials.among(~own), trials.among(other)) for name, own, other in turns)


def with_fewer_people(training: Trials, count: int, seed: int) -> Trials:
    """``training`` cut to ``count`` people, drawn first from those who have a genuine pair."""
    people = training.persons.unique()
    people = people[permutation(len(people), seed)]
    repeated = torch.isin(people, training.persons[training.sample(10**6, 0).probes])
    return training.among(torch.isin(training.persons, torch.cat([people[repeated], people[~repeated]])[:count]))


def _kept_together(trials: Trials, folds: int) -> Tensor:
    """Each row's person; or its set of people linked by listed pairs, if those sets are small enough to be folds."""
    people = trials.persons
    if trials.layout != "list":
        return people
    sets, ends = torch.arange(int(people.max()) + 1), people[torch.stack([trials.probes, trials.gallery])]
    while (sets[ends[0]] != sets[ends[1]]).any():
        sets = sets.scatter_reduce(0, sets[ends].flatten(), sets[ends].flip(0).flatten(), "amin")
        while (sets != sets[sets]).any():
            sets = sets[sets]
    return sets[people] if sets[people].bincount().max() * folds <= 1.5 * len(people) else people


def _by_person(samples: Samples, rows: Samples, column: str) -> Tensor:
    """The values of ``column`` as numbers for each of ``rows``, once it is sure that no person has two."""
    pairs = np.unique(np.column_stack([samples.column("subjects"), samples.column(column)]), axis=0)
    people, counts = np.unique(pairs[:, 0], return_counts=True)
    if (counts > 1).any():
        raise InputError(f"{some(people[counts > 1])}: in two {column}, so tested after training; give each person one")
    return rows.numbered(column)


def _with_groups(samples: Samples | None, seed: int) -> Samples:
    """``samples`` with what they lack of paper 2's layout.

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
