"""Which pairs are compared, who trains and who tests."""

from itertools import combinations

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, InputError, Samples
from qfr_torch.data.assembly import define_trials

SMALL = Samples(np.random.default_rng(0).normal(size=(9, 4)), subjects=list("cabcabcad"), names=list("012345678"))
ROLES = ["enrol"] * 3 + ["probe"] * 5 + ["train"]


def named_pairs(trials):
    drawn = trials.sample(10**6, 10**6)
    names = trials.rows.names[drawn.probes], trials.rows.names[drawn.gallery]
    return {pair: place for place, pair in enumerate(zip(*names, strict=True))}, drawn


def test_without_roles_every_unordered_pair_is_a_trial_once():
    pairs, drawn = named_pairs(define_trials(SMALL))
    assert sorted(tuple(sorted(pair)) for pair in pairs) == list(combinations("012345678", 2))
    assert drawn.genuine.tolist() == [SMALL.subjects[int(a)] == SMALL.subjects[int(b)] for a, b in pairs]
    assert (len(drawn), define_trials(SMALL).counts()) == (36, (7, 29))


def test_with_roles_probes_meet_only_enrolment_images():
    trials = define_trials(SMALL.replace(roles=ROLES))
    assert set(named_pairs(trials)[0]) == {(probe, entry) for probe in "34567" for entry in "012"}
    assert trials.sided


def test_a_sample_has_no_repeats_and_keeps_its_sizes(faces):
    drawn = define_trials(faces).sample(100, 5000)
    assert tuple(map(len, drawn.classes)) == (100, 5000)
    assert len(torch.stack([drawn.probes, drawn.gallery]).sort(0).values.unique(dim=1).T) == 5100


@pytest.mark.parametrize("roles", [None, ROLES])
@pytest.mark.parametrize(("rows", "columns"), [("876543210", "012345678"), ("7654", "0123"), ("345601", "012")])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.filterwarnings("ignore:left out")
def test_each_trial_gets_its_own_given_score(roles, rows, columns, listed):
    def score(a, b):
        return 100.0 * (SMALL.subjects[int(a)] == SMALL.subjects[int(b)]) + int(a) * int(b) + int(a) + int(b)

    sides = Samples(names=list(rows)), Samples(names=list(columns))
    scores = Comparisons([[score(a, b) for b in columns] for a in rows], *sides)
    scores = Comparisons(scores.scores.flatten(1), *sides, pairs=scores.every_pair) if listed else scores
    pairs, drawn = named_pairs(define_trials(SMALL.replace(roles=roles), scores))
    covered = {frozenset((a, b)) for a in rows for b in columns if a != b}
    if roles:
        covered &= {frozenset((probe, entry)) for probe in "34567" for entry in "012"}
    scored = {pair: float(drawn.scores[place, 0]) for pair, place in pairs.items() if drawn.scores[place, 0].isfinite()}
    assert scored == {pair: score(*pair) for pair in scored}
    assert set(map(frozenset, scored)) == covered


def test_scores_that_would_be_misread_are_refused():
    people = Samples(names=list("abc"))
    with pytest.raises(InputError, match="symmetric"):
        define_trials(None, Comparisons(np.eye(3), people, people))
    with pytest.raises(InputError, match=r"set data\.distance=true"):
        define_trials(None, Comparisons([[0, 5, 6], [7, 1, 8], [9, 4, 2]], people, people))
