"""A trial list's own folds, as LFW, CFP and their like have them."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.templates import first_appearance
from qfr_torch.data.trials import Trials
from qfr_torch.evaluation.protocols.base import Protocol, Split
from qfr_torch.numerics.groups import connected_sets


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
