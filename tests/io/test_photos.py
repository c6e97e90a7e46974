"""Folders of photos as users have them, where no model is needed."""

import io
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError
from qfr_torch.data.recipe import Photos
from qfr_torch.io.samples import read_samples
from qfr_torch.vision import batches as batching
from qfr_torch.vision import pipeline
from qfr_torch.vision.images import open_photo

PIXELS = Photos(embedder={"name": "pixels"})
CROPS = replace(PIXELS, detector={"name": "none"})


def picture(seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (5, 4), np.uint8)).resize((64, 80))


def write(folder, *names, eyes=False):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(folder / name)
        if eyes:
            (folder / name).with_suffix(".pos").write_text("22 30 42 31")
    return folder


def turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=98)


def deep(bits):
    return lambda image, path: Image.fromarray(np.asarray(image).astype(np.uint16) << (bits - 8)).save(path)


ODDITIES = {
    "turned.jpg": turned,
    "cmyk.JPG": lambda image, path: image.convert("CMYK").save(path, quality=98),
    "16.png": deep(16),
    "16.pgm": deep(16),
    "12.tiff": deep(12),
    "float.tif": lambda image, path: Image.fromarray(np.asarray(image, np.float32) / 255).save(path),
    "palette.gif": lambda image, path: image.convert("RGB").quantize(method=Image.Quantize.MEDIANCUT).save(path),
    "grey.bmp": lambda image, path: image.save(path),
    "rgba.PNG": lambda image, path: image.convert("RGBA").save(path),
    "unended.jpg": lambda image, path: (image.save(path, quality=98), path.write_bytes(path.read_bytes()[:-2])),
    "misnamed.jpg": lambda image, path: image.save(path, "PNG"),
}


@pytest.mark.parametrize("name", ODDITIES)
def test_every_kind_of_image_shows_the_same_picture(name, tmp_path):
    ODDITIES[name](picture(), tmp_path / name)
    difference = np.asarray(open_photo(tmp_path / name), float) - np.asarray(picture().convert("RGB"))
    assert np.abs(difference).mean() < 1.5


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        (["001/a.png", "1/a.png", "NA/b/a.PNG"], ["001", "1", "NA"]),
        (["set/ann/a-1.png", "set/bo/a-1.png"], ["ann", "bo"]),
        (["ann/a-1.png", "ann/b-1.png"], ["ann", "ann"]),
        (["01-3m.jpg", "Ann_Lee_0002.jpg", "é, [x]=1-2.jpg"], ["01", "Ann_Lee", "é, [x]=1"]),
        (["ann-1.png", "selfie.png"], None),
    ],
)
def test_names_and_people_come_from_the_paths(files, subjects, tmp_path):
    write(tmp_path, *files, "._a-1.png", ".thumbnails/a-1.png")
    (tmp_path / "Thumbs.db").write_bytes(b"\0")
    (tmp_path / "loop").symlink_to(tmp_path)
    samples = read_samples(tmp_path, photos=CROPS)
    assert samples.names.tolist() == [file[:-4] for file in files]
    assert samples.extra["path"].tolist() == [str(tmp_path / file) for file in files]
    assert (None if samples.subjects is None else samples.subjects.tolist()) == subjects


def test_photos_that_differ_only_in_their_extension_keep_it(tmp_path):
    assert read_samples(write(tmp_path, "a.jpg", "a.png"), photos=CROPS).names.tolist() == ["a.jpg", "a.png"]


def test_a_table_a_folder_and_one_photo_give_the_same_rows(tmp_path):
    folder = read_samples(write(tmp_path / "p", "ann/1.png", "bo/1.png", eyes=True), photos=PIXELS)
    (tmp_path / "t.csv").write_text("Path,subject,feature_age\np\\ann\\1.png,x,30\np/bo/1.png,y,40\np/gone.png,z,50\n")
    table = read_samples(tmp_path / "t.csv", photos=PIXELS)
    assert torch.equal(table.embeddings[:2], folder.embeddings)
    assert torch.equal(read_samples(tmp_path / "p/bo/1.png", photos=PIXELS).embeddings, folder.embeddings[1:])
    assert (table.names[0], table.subjects[0], table.failures[2]) == ("p/ann/1", "x", "no such file")
    assert table.feature_names == (*folder.feature_names, "age")


def test_a_path_that_cannot_be_a_file_fails_alone(tmp_path):
    (tmp_path / "t.csv").write_text(f"path\na.png\n.\n{'x' * 300}.png\n")
    samples = read_samples(write(tmp_path, "a.png", eyes=True) / "t.csv", photos=PIXELS)
    assert samples.failures.tolist() == ["", "no such file", "no such file"]


def test_a_bad_photo_fails_alone_and_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 10_000)
    photos = replace(PIXELS, perturb=True)
    alone = read_samples(write(tmp_path, "a.jpg", eyes=True), photos=photos)
    reasons = {
        "blank": "blank",
        "cut": "truncated",
        "eyes": "two pixels",
        "huge": "limit",
        "pos": "2 points",
        "text": "not an",
    }
    write(tmp_path, *(f"{name}.jpg" for name in reasons), eyes=True)
    Image.new("RGB", (64, 80), "red").save(tmp_path / "blank.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-200])
    (tmp_path / "eyes.pos").write_text("5 5 5 5")
    picture().resize((101, 100)).save(tmp_path / "huge.jpg")
    (tmp_path / "pos.pos").write_text("1 2 3")
    (tmp_path / "text.jpg").write_text("<html>")

    samples = read_samples(tmp_path, photos=photos)
    assert samples.failed.tolist() == [False] + [True] * len(reasons)
    assert all(word in failure for word, failure in zip(reasons.values(), samples.failures[1:], strict=True))
    for column in "embeddings", "perturbed", "features", "landmarks", "appearance":
        assert getattr(samples, column)[1:].isnan().all()
        torch.testing.assert_close(getattr(samples, column)[:1], getattr(alone, column), equal_nan=True)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100, derandomize=True, deadline=None)
@given(kind=st.sampled_from(["JPEG", "PNG", "TIFF", "PPM", "BMP"]), at=st.integers(0, 200), junk=st.binary(max_size=8))
def test_any_bytes_give_a_face_or_a_failure(kind, at, junk, tmp_path_factory):
    buffer, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "arbitrary.jpg"
    picture().save(buffer, kind)
    path.write_bytes(buffer.getvalue()[:at] + junk + buffer.getvalue()[at + len(junk) :])
    path.with_suffix(".pos").write_bytes(b"22 30 42 31" + junk[:1] * (at % 2))
    samples = read_samples(path, photos=PIXELS)
    assert bool(samples.failures[0]) != samples.embeddings.isfinite().all()


def test_a_crop_is_taken_whole(tmp_path):
    from cv2 import equalizeHist

    samples = read_samples(write(tmp_path, "a.png", eyes=True), photos=CROPS)
    expected = equalizeHist(np.asarray(picture().resize((49, 64)))) / 127.5 - 1
    assert np.abs(samples.embeddings.numpy() - expected.ravel()).mean() < 0.02
    assert (samples.landmarks, samples.embedder) == (None, "pixels on aligned crops")
    assert samples.feature_names == read_samples(tmp_path, photos=PIXELS).feature_names


def test_eye_noise_is_seeded_for_each_photo_and_has_its_deviation(tmp_path):
    write(tmp_path, *(f"{number}.png" for number in range(100)), eyes=True)
    noisy = replace(PIXELS, eye_noise=0.05)
    first, other = (read_samples(tmp_path, photos=replace(noisy, seed=seed)) for seed in (0, 1))
    assert torch.equal(read_samples(tmp_path / "99.png", photos=noisy).embeddings, first.embeddings[-1:])
    assert not torch.equal(first.embeddings, other.embeddings)
    assert first.column("roll").std() == pytest.approx(0.05 * 2**0.5, rel=0.2)


def test_an_interrupted_run_resumes_and_nothing_stale_is_served(tmp_path, monkeypatch):
    folder = write(tmp_path / "photos", *(f"{number}.bmp" for number in range(6)), eyes=True)
    photos, describe, batches = replace(PIXELS, cache=tmp_path / "cache"), pipeline.describe, []
    calls, threads = count(1), torch.get_num_threads()

    def counted(*arguments, **options):
        batches.append(None)
        if next(calls) == 3:
            raise KeyboardInterrupt
        return describe(*arguments, **options)

    def work(photos):
        fresh = read_samples(folder, photos=replace(photos, cache=None))
        batches.clear()
        assert torch.equal(read_samples(folder, photos=photos).embeddings, fresh.embeddings)
        return len(batches)

    monkeypatch.setattr(batching, "BATCH", 2)
    monkeypatch.setattr(pipeline, "describe", counted)
    with pytest.raises(KeyboardInterrupt):
        read_samples(folder, photos=photos)
    assert torch.get_num_threads() == threads
    assert [work(photos), work(photos)] == [1, 0]
    next(photos.cache.iterdir()).write_bytes(b"damaged")
    assert work(photos) == 1
    picture(9).save(folder / "0.bmp")
    (folder / "5.pos").write_text("23 30 42 31")
    assert work(photos) == 2
    for change in {"eye_noise": 0.1}, {"eye_noise": 0.1, "seed": 1}, {"perturb": True}, {"detector": {"name": "none"}}:
        assert work(replace(photos, **change)) == 3


def test_only_a_photo_without_landmarks_needs_the_extra(tmp_path, monkeypatch):
    for module in "cv2", "huggingface_hub", "onnx", "onnxruntime":
        monkeypatch.setitem(sys.modules, module, None)
    assert not read_samples(write(tmp_path, "a.png", eyes=True), photos=PIXELS).failed.any()
    with pytest.raises(InputError, match=r'pip install "\.\[photos\]"'):
        read_samples(write(tmp_path, "b.png"), photos=PIXELS)


def test_a_folder_without_photos_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no photos"):
        read_samples(tmp_path)


def test_imm_has_the_landmarks_of_its_pack(real_data):
    samples = read_samples(real_data / "imm", photos=Photos(fallback="none"))
    pack = read_samples(real_data / "imm.npz")
    assert (samples.names.tolist(), samples.subjects.tolist()) == (pack.names.tolist(), pack.subjects.tolist())
    torch.testing.assert_close(samples.landmarks, pack.landmarks)
    assert samples.embeddings is None
    yaw = samples.column("yaw").reshape(40, 6)
    assert (yaw[:, 2] * yaw[:, 3] < 0).mean() > 0.9
