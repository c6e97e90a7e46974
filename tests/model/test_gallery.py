import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from qfr_torch import Gallery, InputError
from tests.conftest import assert_same


@pytest.mark.parametrize("method", ["bilinear", "gd", "qmf"])
def test_a_gallery_is_saved_added_to_and_forgets_a_person(fitted, strangers, tmp_path, method):
    verifier, clients = fitted(method), strangers[::5]
    gallery = (verifier.enrol(clients[:8]) + verifier.enrol(clients[8:])).without(clients.subjects[3])
    gallery.save(tmp_path / "gallery.pt")
    expected = verifier.score(strangers, clients[np.arange(12) != 3])
    assert_same(verifier.score(strangers, Gallery.load(tmp_path / "gallery.pt")), expected)
    assert clients.subjects[3].encode() not in (tmp_path / "gallery.pt").read_bytes()
    with pytest.raises(InputError, match="not in the gallery"):
        gallery.without(clients.subjects[3])
    nameless = verifier.enrol(clients.replace(names=None, subjects=None))
    with pytest.raises(InputError, match="both galleries have '0'"):
        nameless + nameless
    with pytest.raises(InputError, match="another model"):
        fitted("plda").score(strangers, gallery)


def test_threads_may_share_a_model_and_a_gallery(fitted, strangers):
    verifier = fitted("bilinear")
    gallery = verifier.enrol(strangers[:30]) + verifier.enrol(strangers[30:])
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: verifier.score(strangers[row], gallery), range(60)))
    assert_same(torch.cat(rows), verifier.score(strangers, strangers))


def test_a_loaded_gallery_does_not_change_with_its_file(fitted, strangers, tmp_path):
    verifier = fitted("bilinear")
    verifier.enrol(strangers[:30]).save(tmp_path / "gallery.pt")
    verifier.enrol(strangers[30:]).save(tmp_path / "other.pt")
    gallery = Gallery.load(tmp_path / "gallery.pt")
    shutil.copyfile(tmp_path / "other.pt", tmp_path / "gallery.pt")
    assert_same(verifier.score(strangers, gallery), verifier.score(strangers, strangers[:30]))


@pytest.mark.parametrize("method", ["bn_discrete", "snorm", "bilinear", "euclidean"])
def test_a_gallery_does_not_change_with_the_callers_arrays(fitted, strangers, method):
    verifier, own = fitted(method), strangers[np.arange(30)]
    gallery = verifier.enrol(own)
    own.embeddings[:], own.names[:], own.subjects[:] = strangers.embeddings[30:], "x", "y"
    assert_same(verifier.score(strangers, gallery[np.arange(30)]), verifier.score(strangers, strangers[:30]))
    assert (gallery.names.tolist(), gallery.subjects.tolist()) == (
        strangers.names[:30].tolist(),
        strangers.subjects[:30].tolist(),
    )
