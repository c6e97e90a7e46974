from collections import Counter

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_curve

from qfr_torch.data.recipe import Photos
from qfr_torch.io.folders import list_photos
from qfr_torch.io.samples import read_samples
from qfr_torch.vision.synthetic import synthetic_faces
from tests.evaluation.protocols.drawn_banca import write_banca


def cosine_eer(samples):
    unit, (rows, columns) = F.normalize(samples.embeddings), np.triu_indices(len(samples), 1)
    fmr, tmr, _ = roc_curve(samples.subjects[rows] == samples.subjects[columns], (unit @ unit.T)[rows, columns])
    return fmr[np.abs(fmr + tmr - 1).argmin()]


def test_the_faces_are_hard_and_harder_when_turned():
    samples = synthetic_faces()
    assert samples.embeddings.shape == (480, 64)
    assert 0.1 < cosine_eer(samples) < 0.2
    turn = np.abs(samples.column("yaw"))
    assert 2 * cosine_eer(samples[turn < np.median(turn)]) < cosine_eer(samples[turn > np.median(turn)])


def test_the_seed_alone_decides_the_faces():
    first, again, other = (synthetic_faces(3, 2, seed).embeddings for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_banca_has_its_full_counts_and_its_names_are_understood(tmp_path):
    write_banca(tmp_path)
    photos = list_photos(tmp_path)
    people = {group: len(set(photos.subjects[photos.groups == group])) for group in ("g1", "g2", "world")}
    assert (people, (photos.groups == "world").sum()) == ({"g1": 26, "g2": 26, "world": 30}, 300)
    for group in photos[photos.groups == "g1"], photos[photos.groups == "g2"]:
        claims = Counter(zip(group.extra["session"], group.subjects == group.extra["claimed"], strict=True))
        assert claims == {(session, genuine): 130 for session in range(1, 13) for genuine in (True, False)}
        assert set(group.extra["claimed"]) == set(group.subjects)

    session = read_samples(tmp_path / "s05", photos=Photos(fallback="pixels"))
    assert not session.failed.any()
    row = session[session.names == "1001_f_g1_s05_1006_en_3"]
    assert (row.subjects, row.groups, row.extra["session"], row.extra["claimed"]) == ("1001", "g1", 5, "1006")
