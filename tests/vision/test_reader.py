"""Real photos through a ``PhotoReader``."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import nn

from qfr_torch import InputError, PhotoReader, Samples, fit
from qfr_torch.vision import input_check
from qfr_torch.vision.embedders import Embedder


class Thumbnail(nn.Module):
    def forward(self, faces):
        return nn.functional.adaptive_avg_pool2d(faces, 6).flatten(1)


@pytest.fixture(scope="module")
def read(yunet):
    return PhotoReader(yunet, Thumbnail(), channels="bgr")


@pytest.fixture(scope="module")
def portraits(real_data):
    return [Image.open(file).convert("RGB") for file in sorted((real_data / "imm").glob("*-[125]?.jpg"))]


@pytest.fixture(scope="module")
def model(read, portraits):
    return fit(read(portraits).replace(subjects=np.arange(120) // 3), "raw")


def side_by_side(*photos):
    return np.hstack([np.asarray(photo)[:, 140:500] for photo in photos])


def test_every_kind_of_upload_gives_the_same_row_in_any_thread(read, portraits, tmp_path):
    portraits[0].save(path := tmp_path / "a.png")
    array, written = np.asarray(portraits[0]), io.BytesIO()
    written.write(path.read_bytes())
    kinds = [path, str(path), path.read_bytes(), written, portraits[0], array, array / 255, array.transpose(2, 0, 1)]
    together = read([*kinds, b"junk"])
    assert together.failed.tolist() == [False] * 8 + [True]
    with ThreadPoolExecutor(4) as pool:
        alone = Samples.concatenate(list(pool.map(read, kinds)))
    for found in (together[:8], alone):
        torch.testing.assert_close(found.embeddings, alone.embeddings[:1].expand(8, -1))
    with pytest.raises(InputError, match="not int"):
        read([3])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_sideways_or_inverted_photo_is_turned_upright(read, portraits, turns):
    upright, turned = read(portraits[:30:3]), read([np.rot90(photo, turns) for photo in portraits[:30:3]])
    torch.testing.assert_close(turned.embeddings, upright.embeddings, atol=0.02, rtol=0)
    np.testing.assert_allclose(turned.column("roll"), upright.column("roll"), atol=0.02)


def test_the_central_face_is_taken_before_a_larger_one_at_the_edge(read, portraits):
    scene = Image.new("RGB", (1200, 600), "grey")
    scene.paste(portraits[0].resize((720, 540)), (-180, 0))
    scene.paste(portraits[3].crop((160, 0, 480, 480)), (440, 60))
    found = read(scene)
    left, _, width, _ = found.extra["box"][0]
    assert left < 600 < left + width
    assert (found.extra["faces"][0], found.retake[0]) == (2, "")


def test_two_faces_of_like_standing_decide_nothing_and_all_gives_both(read, model, portraits, yunet):
    pair, single = read(side_by_side(portraits[0], portraits[0])), read(portraits[0])
    for sides in ((pair, single), (single, model.enrol(pair))):
        decision = model.verify(*sides, fmr=0.05)
        assert decision.outcomes[0] == "inconclusive"
        assert "several faces" in decision.reasons[0]
    every = PhotoReader(yunet, Thumbnail(), like=model, faces="all")([side_by_side(*portraits[:9:3]), portraits[0]])
    assert every.names.tolist() == ["0", "0#2", "0#3", "1"]
    assert sorted(every.extra["box"][:3, 0] // 360) == [0, 1, 2]
    assert (model.verify(every, every, fmr=0.05).outcomes == "match").all()


def masked(photo):
    photo = photo.copy()
    ImageDraw.Draw(photo).rectangle((200, 300, 450, 440), (150, 190, 225))
    return photo


def grainy(photo):
    small = np.asarray(photo.resize((256, 192)))
    return (small + np.random.default_rng(0).normal(0, 25, small.shape)).clip(0, 255)


SPOILT = {
    "": lambda photo: photo,
    "too dark": lambda photo: photo.point(lambda value: value / 4),
    "too bright": lambda photo: photo.point(lambda value: value * 2 + 60),
    "blurred": lambda photo: photo.filter(ImageFilter.GaussianBlur(7)),
    "too small": lambda photo: photo.resize((72, 54)),
    "grainy": grainy,
    "covered": masked,
}


@pytest.mark.parametrize("words", SPOILT)
def test_the_first_reason_to_retake_names_what_was_done(read, portraits, words):
    found = read([SPOILT[words](photo) for photo in portraits[::6]])
    assert np.mean([text.partition(", ")[0] == words for text in found.retake[~found.failed]]) >= 0.8


def test_two_photos_that_share_a_rare_defect_are_no_match(read, model, portraits):
    dark, clear = read(SPOILT["too dark"](portraits[0])), read(portraits[0])
    decision = model.verify(dark, dark, fmr=0.05)
    assert decision.outcomes[0] == "inconclusive" != model.verify(dark, clear, fmr=0.05).outcomes[0]
    assert decision.reasons[0].startswith("the probe should be taken again: too dark")


def test_noise_a_lens_cap_and_a_wall_are_unusable_even_as_crops(portraits):
    generator = np.random.default_rng(0)
    wall = generator.normal(0, 2, (200, 200, 3)) + np.linspace(170, 210, 200)[:, None]
    pictures = [generator.integers(0, 256, (112, 112, 3)), generator.normal(9, 2, (300, 300, 3)).clip(0), wall]
    dim = portraits[0].crop((200, 130, 460, 420)).point(lambda value: value / 12)
    assert PhotoReader(None, "pixels")([*pictures, dim]).failed.tolist() == [True, True, True, False]


def test_views_are_spent_only_on_poor_photos(read, portraits, yunet):
    photos, one = (
        [portraits[0], SPOILT["too dark"](portraits[0])],
        PhotoReader(yunet, Thumbnail(), channels="bgr", views="one"),
    )
    plain, viewed = one(photos).embeddings, read(photos).embeddings
    assert torch.equal(plain[0], viewed[0])
    assert not torch.allclose(plain[1], viewed[1], atol=0.01)
    mirrored = PhotoReader(yunet, Thumbnail(), views="mirror")(photos).embeddings.view(2, 3, 6, 6)
    torch.testing.assert_close(mirrored, mirrored.flip(3), atol=1e-4, rtol=0)


def test_a_model_of_the_old_warp_still_takes_photos_and_names_the_upgrade(yunet, portraits):
    read = PhotoReader(yunet, "pixels")
    new = read(portraits[:60]).replace(subjects=np.arange(60) // 3)
    old = new.replace(embedder="pixels")
    model = fit(old, "raw")
    with pytest.warns(UserWarning, match="warp of version 0.1; embed them again and train again"):
        assert model.score(PhotoReader(yunet, like=model)(portraits[0]), old).isfinite().all()
    with pytest.raises(InputError, match="embed all the photos again"):
        Samples.concatenate([old, new])


class Picky(nn.Module):
    """Sees faces only from 0 to 1: on any other scale it is chaotic."""

    def forward(self, faces):
        pooled = nn.functional.adaptive_avg_pool2d(faces + faces.flip(3), 12).flatten(1)
        return (200 * pooled).sin() + (faces.amin() < 0 or faces.amax() > 1) * 9 * (
            1e4 * faces[:, :, 50:62, 20:32]
        ).sin().flatten(1)


def test_a_wrong_scale_is_corrected_or_if_it_was_asked_for_refused(yunet, portraits):
    with pytest.warns(UserWarning, match="scale 0 to 1"):
        assert "mean=0; std=255" in PhotoReader(yunet, Picky())(portraits[::3]).embedder
    with pytest.raises(InputError, match=r"set embedder\.mean=0 embedder\.std=255"):
        PhotoReader(yunet, Picky(), std=128)(portraits[::3])


def test_the_better_order_of_channels_is_named(recwarn):
    generator = torch.Generator().manual_seed(0)
    first, second = torch.rand(2, 40, 3, 8, 8, generator=generator)
    second[:, 2] = first[:, 2]
    blue_first = Embedder("first channel", lambda faces: faces[:, 0].flatten(1), channels="bgr")
    input_check.warn_of_channels(first, second, blue_first)
    assert not recwarn
    with pytest.warns(UserWarning, match="channels=bgr"):
        input_check.warn_of_channels(first, second, blue_first.with_options({"channels": "rgb"}))
