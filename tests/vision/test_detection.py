import shutil
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image

from qfr_torch.base.errors import InputError
from qfr_torch.data.recipe import Photos
from qfr_torch.io.samples import read_samples
from qfr_torch.vision.detection import YuNet
from qfr_torch.vision.hub import SFACE, YUNET, sha256


@pytest.fixture
def photos(request):
    return Photos({"name": "yunet", "path": request.getfixturevalue("yunet")}, {"name": "pixels"})


@pytest.fixture
def portrait(real_data):
    return Image.open(real_data / "imm" / "01-1m.jpg")


@pytest.fixture
def marked_eyes(real_data):
    landmarks = torch.from_numpy(np.load(real_data / "imm.npz")["landmarks"])
    return torch.stack([landmarks[:, 21:29].mean(1), landmarks[:, 13:21].mean(1)], dim=1)


def eye_error(found, marked):
    return ((found[:, :2] - marked).norm(dim=2) / (marked[:, :1] - marked[:, 1:]).norm(dim=2)).mean()


def test_yunet_finds_all_of_imm_with_the_eyes_in_place(photos, real_data, marked_eyes, tmp_path, capfd):
    shutil.copytree(
        real_data / "imm", tmp_path / "imm", ignore=shutil.ignore_patterns("*.asf"), copy_function=shutil.copyfile
    )
    samples = read_samples(tmp_path / "imm", photos=photos)
    assert (len(samples), samples.failed.sum()) == (240, 0)
    assert eye_error(samples.landmarks, marked_eyes) < 0.1
    assert samples.features.isfinite().all()
    assert capfd.readouterr().err == ""


def test_tight_crops_are_found(photos, real_data):
    assert not read_samples(real_data / "orl", photos=photos).failed.any()


def test_of_several_faces_the_largest_is_taken_however_small(photos, portrait, marked_eyes, tmp_path):
    scene = Image.new("RGB", (4000, 3000), "grey")
    scene.paste(portrait.resize((480, 360)), (300, 200))
    scene.paste(portrait, (2500, 1800))
    scene.save(tmp_path / "scene.jpg")
    found = read_samples(tmp_path / "scene.jpg", photos=photos).landmarks
    assert eye_error(found, marked_eyes[:1] + torch.tensor([2500, 1800])) < 0.15


def test_files_and_the_detector_mix_and_no_face_is_a_failure(photos, portrait, real_data, marked_eyes, tmp_path):
    for name in "a", "b":
        portrait.save(tmp_path / f"{name}.png")
    shutil.copyfile(real_data / "imm" / "01-1m.asf", tmp_path / "a.asf")
    Image.linear_gradient("L").save(tmp_path / "c.png")
    Image.linear_gradient("L").resize((1, 3000)).save(tmp_path / "d.png")
    samples = read_samples(tmp_path, photos=photos)
    assert samples.failures.tolist() == ["", "", "no face found", "no face found"]
    torch.testing.assert_close(samples.landmarks[0, :2], marked_eyes[0])
    assert np.isnan(samples.column("detector_score")).tolist() == [True, False, True, True]
    assert samples.embedder == read_samples(tmp_path / "a.png", photos=photos).embedder


def test_another_file_is_not_taken_for_yunet():
    with pytest.raises(InputError, match="is not YuNet"):
        YuNet(__file__)


@pytest.fixture
def hub(monkeypatch):
    """Sets what a download does, with nothing cached."""
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    return lambda download: monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)


@pytest.mark.parametrize(("model", "option"), [(YUNET, "detector.path="), (SFACE, "embedder.path=")])
def test_without_the_hub_the_error_says_what_to_fetch_and_where_to_name_it(model, option, hub):
    def refuse(*_):
        raise ConnectionError

    hub(refuse)
    with pytest.raises(InputError, match=f"{model.repository}/resolve/main/{model.filename} .* {option}"):
        model.fetch()


def test_a_download_must_match_its_checksum(hub, tmp_path):
    (file := tmp_path / "model").write_bytes(b"weights")
    hub(lambda *_: str(file))
    assert replace(YUNET, checksum=sha256(file)).fetch() == file
    with pytest.raises(InputError, match="SHA-256"):
        YUNET.fetch()
