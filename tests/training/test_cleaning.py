import pytest
import torch

from qfr_torch import Samples, fit


def test_repeats_and_failures_are_named_and_change_no_fit(fitted, faces):
    more = faces[[3, 9]].replace(names=["again", "broken"])
    more.embeddings[1] = torch.nan
    with pytest.warns(UserWarning, match="left out of training") as caught:
        verifier = fit(Samples.concatenate([faces, more]), "plda")
    assert ["'broken'" in str(each.message) for each in caught] == [True, False]
    assert verifier.identity == fitted("plda").identity


def test_one_person_under_two_labels_is_listed_and_spoils_no_threshold(fitted, faces):
    subjects = faces.subjects.copy()
    subjects[[0, 2, 4]] = "twin"
    with pytest.warns(UserWarning, match="person000 and twin"):
        verifier = fit(faces.replace(subjects=subjects), "raw")
    assert verifier.threshold(3e-4) == pytest.approx(fitted("raw").threshold(3e-4), abs=0.015)
