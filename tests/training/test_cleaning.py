from dataclasses import asdict

import numpy as np
import pytest
import torch

from qfr_torch import Samples, fit
from qfr_torch.data.assembly import define_trials
from qfr_torch.training.cleaning import clean
from tests.training.test_adaptation import camera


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


def left_out_of(samples):
    return clean(define_trials(samples))[1]


def as_clips(samples, frames, noise):
    clips = samples[np.arange(len(samples)).repeat(frames)]
    shake = noise * torch.randn(clips.embeddings.shape, generator=torch.Generator().manual_seed(0))
    return clips.replace(embeddings=clips.embeddings + shake, media=clips.names, names=np.arange(len(clips)))


def test_sound_data_loses_nothing():
    assert not any(asdict(left_out_of(camera(100, 12, seed=0))).values())


@pytest.mark.parametrize(("marked", "noise"), [(True, 1.5), (False, 0.3)])
def test_frames_of_one_clip_count_once(marked, noise):
    clips = as_clips(camera(30, 2, seed=0), 50, noise)
    cleaned, _ = clean(define_trials(clips if marked else clips.replace(media=None)))
    assert 55 <= len(cleaned.rows) <= 66


def test_one_person_does_not_outweigh_the_others():
    star = camera(1, 5000, seed=1).replace(subjects=["star"] * 5000)
    cleaned, left_out = clean(define_trials(Samples.concatenate([camera(300, 6, seed=0), star])))
    assert left_out.thinned == ["star"]
    assert 10 <= (cleaned.rows.subjects == "star").sum() <= 15


def test_wrong_labels_are_named():
    samples = camera(100, 8, seed=0)
    subjects = samples.subjects.copy()
    subjects[::20] = np.roll(subjects[::20], 7)
    named, planted = (
        set(left_out_of(samples.replace(subjects=subjects, names=samples.names)).wrong_labels),
        set(samples.names[::20]),
    )
    assert len(named & planted) > 0.8 * max(len(planted), len(named))
