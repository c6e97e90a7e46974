import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml
from huggingface_hub import hf_hub_download
from onnx.parser import parse_model
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torchvision.models import resnet18

from qfr_torch import conf
from qfr_torch.base.errors import InputError
from qfr_torch.data.recipe import DETECTORS, EMBEDDERS, Photos
from qfr_torch.io.samples import read_samples
from qfr_torch.vision import embedders
from qfr_torch.vision.hub import SFACE, sha256
from tests.conftest import lacking

COLOURS = np.random.default_rng(0).integers(0, 256, (5, 7, 7, 3), np.uint8)


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    for number, colours in enumerate(COLOURS):
        Image.fromarray(colours).resize((112, 112)).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def pixels(crops):
    return (
        torch.from_numpy(np.stack([Image.open(file) for file in sorted(crops.iterdir())])).permute(0, 3, 1, 2).float()
    )


def embed(crops, device="cpu", **embedder):
    return read_samples(crops, photos=Photos({"name": "none"}, {"views": "one"} | embedder, device=device))


def mean_colour(path, shape="N, 3, 112, 112", scaling="z = Identity(x)", kind="float"):
    """Writes a network whose embedding is the mean of each channel of its input."""
    text = f"""<ir_version: 8, opset_import: ["": 17]>
    mean ({kind}[{shape}] x) => (float[] y) <float a = {{127.5}}, float b = {{0.0078125}}, float c = {{0.25}}> {{
        {scaling}
        y = GlobalAveragePool(z)
    }}"""
    onnx.save(parse_model(text), path)
    return path


def test_a_real_network_gives_the_same_as_onnx_as_a_module_and_in_torch(crops, pixels, device, tmp_path):
    try:
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    except Exception as error:
        lacking(f"the hub does not deliver timm/resnet18.a1_in1k: {error!r}")
    network = resnet18().eval()
    network.load_state_dict(weights)
    torch.save(weights, tmp_path / "weights.pt")
    torch.onnx.export(network, (pixels[:1],), tmp_path / "net.onnx", verbose=False)
    expected = network((pixels - 127.5) / 127.5).detach()

    exported = embed(crops, device, name="auto", path=tmp_path / "net.onnx")
    built = embed(crops, device, name="module", target="torchvision.models.resnet18", path=tmp_path / "weights.pt")
    for samples in exported, built:
        torch.testing.assert_close(samples.embeddings, expected, atol=0.02, rtol=0)

    with (tmp_path / "net.onnx.data").open("r+b") as file:
        file.write(b"\0" * 64)
    assert embed(crops, name="onnx", path=tmp_path / "net.onnx").embedder != exported.embedder


@pytest.mark.parametrize(
    "shape", ["N, 3, 112, 112", "1, 3, 112, 112", "2, 3, 112, 112", "N, 3, H, W", "N, 3, 224, 224"]
)
def test_any_batch_or_image_size_gets_rgb_from_minus_one_to_one(shape, crops, pixels, tmp_path):
    samples = embed(crops, name="onnx", path=mean_colour(tmp_path / "é, 1.onnx", shape))
    torch.testing.assert_close(samples.embeddings, (pixels.mean((2, 3)) - 127.5) / 127.5, atol=3e-3, rtol=0)


def test_a_graph_that_scales_its_input_gets_it_unscaled(crops, pixels, tmp_path):
    path = mean_colour(tmp_path / "m.onnx", scaling="i = Identity(x)\n s = Sub(i, a)\n z = Mul(s, b)")
    expected = (pixels.mean((2, 3)) - 127.5) / 128
    torch.testing.assert_close(embed(crops, name="onnx", path=path).embeddings, expected, atol=1e-3, rtol=0)


def test_sface_is_known_by_its_checksum_and_gets_0_to_255(crops, pixels, tmp_path, monkeypatch):
    path = mean_colour(tmp_path / "m.onnx", "1, 3, 112, 112")
    with pytest.raises(InputError, match="is not face_recognition_sface"):
        embed(crops, name="sface", path=path)
    monkeypatch.setattr(embedders, "SFACE", replace(SFACE, checksum=sha256(path)))
    for name in "sface", "auto":
        samples = embed(crops, name=name, path=path)
        assert samples.embedder == "sface on aligned crops"
        torch.testing.assert_close(samples.embeddings, pixels.mean((2, 3)), atol=0.05, rtol=0)


def test_an_embedder_is_identified_by_its_content(crops, tmp_path):
    first, other = mean_colour(tmp_path / "a.onnx"), mean_colour(tmp_path / "b.onnx", "1, 3, 112, 112")
    same, copied, different = (
        embed(crops, name="onnx", path=path).embedder for path in (first, shutil.copy(first, tmp_path / "c"), other)
    )
    assert same == copied != different
    config = {
        "name": "module",
        "target": "torch.nn.Conv2d",
        "arguments": {"in_channels": 3, "out_channels": 2, "kernel_size": 112},
    }
    assert embed(crops, **config).embedder == embed(crops, **config).embedder
    assert embed(crops, **config).embedder != embed(crops, name="module", target=nn.Conv2d(3, 2, 112)).embedder


@pytest.mark.parametrize(
    ("embedder", "message"),
    [
        ({"name": "onnx"}, "embedder.path=FILE"),
        ({"name": "onnx", "path": __file__}, "not an ONNX model"),
        ({"name": "module"}, "embedder.target=NAME"),
        ({"name": "module", "target": "torch.nn.Nothing"}, "cannot be built"),
        ({"name": "module", "target": "builtins.dict"}, "gives a dict"),
        ({"name": "module", "target": "torch.nn.Flatten", "path": __file__}, "not a state dict"),
        ({"name": "module", "target": nn.Linear(5, 5)}, "gives no vectors"),
        ({"name": "pixels", "path": __file__}, "reads no file"),
        ({"name": "onnx", "channels": "grb"}, "embedder.channels"),
        ({"name": "onnx", "std": 0.229}, "scale of 0 to 255"),
        ({"name": "onnx", "mean": [1, 2]}, "one number or three"),
        ({"name": "pixels", "views": "mirror"}, "leave out embedder.views"),
        ({"name": "sfac"}, "did you mean 'sface'"),
    ],
)
def test_an_unfit_embedder_is_refused(embedder, message, crops):
    with pytest.raises(InputError, match=re.escape(message)):
        embed(crops, **embedder)


@pytest.mark.parametrize(
    ("shape", "scaling", "kind", "expected"),
    [
        ("N, 112, 112, 3", "z = Transpose<perm = [0, 3, 1, 2]>(x)", "float", lambda x: x / 127.5 - 1),
        ("N, 3, 112, 112", "z = Cast<to = 1>(x)", "float16", lambda x: x / 127.5 - 1),
        ("N, 3, 112, 112", "m = Mul(x, b)\n z = Sub(m, c)", "float", lambda x: x / 128 - 0.25),
        ("N, 3, 112, 112", "s = Sub(x, c)\n z = Div(s, c)", "float", lambda x: (x / 255 - 0.25) / 0.25),
    ],
    ids=["channels last", "float16", "scaled and then shifted", "normalised as for ImageNet"],
)
def test_a_graph_is_fed_as_it_asks(shape, scaling, kind, expected, crops, pixels, tmp_path):
    samples = embed(crops, name="onnx", path=mean_colour(tmp_path / "m.onnx", shape, scaling, kind))
    torch.testing.assert_close(samples.embeddings, expected(pixels.mean((2, 3))), atol=2e-3, rtol=0)


class WithNorm(nn.Module):
    """Takes its channels last, and gives a unit vector and its norm."""

    def __init__(self):
        super().__init__()
        self.layer, self.activation = nn.Linear(3, 4), nn.PReLU()

    def forward(self, faces):
        vectors = self.activation(self.layer(faces)).mean((1, 2))
        norms = vectors.norm(dim=1, keepdim=True)
        return vectors / norms, norms


def test_options_and_a_second_output_hold_for_modules_and_files_alike(crops, pixels, tmp_path):
    network, options = WithNorm().eval(), {"channels": "bgr", "mean": [100, 110, 120], "std": 60}
    fed = (pixels.flip(1).permute(0, 2, 3, 1) - torch.tensor([100, 110, 120])) / 60
    expected = torch.mul(*network(fed)).detach()
    torch.onnx.export(network, (fed[:1],), tmp_path / "net.onnx", verbose=False, external_data=False)
    exported = embed(crops, name="onnx", path=tmp_path / "net.onnx", **options)
    torch.testing.assert_close(exported.embeddings, expected, atol=1e-4, rtol=0)
    half = embed(crops, name="module", target=network.half(), **options)
    torch.testing.assert_close(half.embeddings, expected, atol=0.01, rtol=0)

    repeated = Photos(embedder={"name": "auto", "path": tmp_path / "net.onnx"}, trained_with=exported.embedder)
    assert torch.equal(read_samples(crops, photos=repeated).embeddings, exported.embeddings)
    with pytest.raises(InputError, match="same embedder and options"):
        read_samples(crops, photos=replace(repeated, embedder=repeated.embedder | {"channels": "rgb"}))


@pytest.mark.parametrize(("group", "names"), [("detector", DETECTORS), ("embedder", EMBEDDERS)])
def test_each_kind_has_its_config(group, names):
    configs = {file.stem: yaml.safe_load(file.read_text()) for file in (Path(conf.__file__).parent / group).iterdir()}
    assert {stem: config["name"] for stem, config in configs.items()} == {name: name for name in names}


@pytest.mark.parametrize(
    ("given", "text", "embedder", "crops"),
    [
        (Photos(), "pixels on aligned crops", "pixels", True),
        (Photos(fallback="pixels"), "sface", "sface", False),
        (Photos(), "none", "none", False),
        (Photos(), None, "sface", False),
        (Photos(fallback="none"), "", "none", False),
        (Photos(embedder={"name": "auto", "path": "m.onnx"}), "onnx 12ab on aligned crops", "onnx", True),
    ],
)
def test_photos_are_taken_as_a_model_was_trained(given, text, embedder, crops):
    photos = replace(given, trained_with=text).resolved()
    assert (photos.embedder_name, photos.crops) == (embedder, crops)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [("onnx 12ab", "embedder.path="), ("module os.system", "embedder.target="), ("", "do not say")],
)
def test_a_model_cannot_name_a_file_or_code_to_run(text, remedy, crops, tmp_path):
    np.save(tmp_path / "e.npy", np.eye(2))
    assert len(read_samples(tmp_path / "e.npy", photos=Photos(trained_with=text))) == 2
    with pytest.raises(InputError, match=remedy):
        read_samples(crops, photos=Photos(trained_with=text))


def test_perturbations_need_an_embedder(crops):
    with pytest.raises(InputError, match="no embedder"):
        read_samples(crops, photos=Photos(fallback="none", perturb=True))
