import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.evaluation.protocols import PROTOCOLS, Folds
from qfr_torch.training.lightning import LightningEngine
from qfr_torch.training.options import configure
from qfr_torch.training.supervised import train


@pytest.mark.parametrize("protocol", ["folds", "loso", "groups"])
@pytest.mark.parametrize("method", ["bn_discrete", "bn_appearance", "fused", "bilinear"])
def test_altering_a_test_person_changes_no_fitted_parameter(faces, protocol, method):
    def first_fit(samples):
        chosen = PROTOCOLS[protocol]()
        split = next(chosen.splits(chosen.trials(samples, None, None, 0), 0)[1])
        (config,) = configure([method], {"steps": 20} if method == "bilinear" else {})
        return split, train(config, split.training, None, LightningEngine())[0].identity

    def altered(people):
        rows = torch.from_numpy(np.isin(faces.subjects, people))
        columns = {name: getattr(faces, name).clone() for name in ("embeddings", "features", "landmarks", "appearance")}
        for values in columns.values():
            values[rows] = values[rows].flip(0).roll(1, 1)
        return faces.replace(**columns)

    split, identity = first_fit(faces)
    tested = np.setdiff1d(faces.subjects, split.training.samples.subjects)
    assert set(split.test.rows.subjects[split.test.probes]) == set(tested)
    assert first_fit(altered(tested))[1] == identity
    assert first_fit(altered(split.training.samples.subjects[:1]))[1] != identity


def test_a_person_in_two_folds_is_refused(faces):
    folds = np.arange(len(faces)) // 48
    folds[0] = 3
    with pytest.raises(InputError, match="'person000': in two folds"):
        Folds().splits(define_trials(faces.replace(folds=folds)), 0)


def test_folds_keep_listed_pairs_together_or_count_the_lost_ones(faces):
    def tested(second):
        listed = Comparisons(torch.empty(0, 192), faces.names, faces.names, pairs=np.stack([np.arange(192), second]))
        return sum(len(split.test) for split in Folds().splits(define_trials(faces, listed=listed), 0)[1])

    assert tested(np.arange(192) // 12 * 12 + (np.arange(192) + 5) % 12) == 192
    with pytest.warns(UserWarning, match="of the 192 listed pairs") as caught:
        kept = tested((np.arange(192) + 5) % 192)
    assert str(caught[0].message).startswith(f"{192 - kept} of")
