"""What turns a registered face into a vector: its own pixels, an ONNX file, or any ``nn.Module``."""

import hashlib
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any, cast

import torch
from torch import Tensor, nn
from torchvision.transforms.v2.functional import equalize

from qfr_torch.base.errors import InputError, first_line
from qfr_torch.base.files import existing
from qfr_torch.data.columns import is_unit_length
from qfr_torch.data.provenance import Provenance
from qfr_torch.data.recipe import Photos, numbers_in
from qfr_torch.vision.faces import CROP
from qfr_torch.vision.hub import SFACE
from qfr_torch.vision.onnx_network import OnnxNetwork
from qfr_torch.vision.registration import REGISTERED

_DIGITS = 16
"""How much of a digest goes into an embedder's identity."""


Outputs = Callable[[Tensor], Any]
"""A network: from a batch of faces to a tensor, or to several."""


@dataclass(frozen=True)
class Embedder:
    """A function of registered faces.

    Attributes:
        identity: Its kind and then, for a network, a digest of its content.
        network: Takes faces (B, C, H, W), in the order of ``channels``, less ``mean`` and over ``std``, to (B, d).
        size: H and W.
        on_eyes: Whether it takes grey faces registered on the eyes, and not RGB ones on five landmarks.
        norm: Whether the network gives a unit vector and its norm, which are multiplied.
    """

    identity: str
    network: Callable[[Tensor], Tensor]
    size: tuple[int, int] = (CROP, CROP)
    on_eyes: bool = False
    channels: str = "rgb"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    norm: bool = False

    def __call__(self, faces: Tensor) -> Tensor:
        """The embeddings (B, d) of RGB or grey ``faces`` (B, C, H, W), with values from 0 to 255."""
        fed, planes = faces.new_empty(faces.shape), faces.unbind(1)[:: -1 if self.channels == "bgr" else 1]
        # A plane of one face is too small to wake torch's threads, which would then spin beside the network's own.
        for out, plane, mean, std in zip(fed.unbind(1), planes, cycle(self.mean), cycle(self.std)):
            torch.sub(plane, mean, out=out).div_(std)
        return self.network(fed)

    def with_options(self, config: Mapping[str, Any]) -> "Embedder":
        """The same, fed as ``config`` says."""
        given = {name: config[name] for name in ("mean", "std") if config.get(name) is not None}
        numbers = {name: numbers_in(value) for name, value in given.items()}
        mean, std = (
            each[:1] if len(set(each)) == 1 else each
            for each in (numbers.get("mean", self.mean), numbers.get("std", self.std))
        )
        return replace(self, channels=config.get("channels") or self.channels, mean=mean, std=std)

    def feed(self, usual: "Embedder") -> dict[str, str]:
        """How it is fed, where that is not as ``usual``, as :class:`Provenance` holds it."""
        options = {"channels": self.channels} if self.channels != usual.channels else {}
        for name, own, other in (
            ("mean", self.mean, usual.mean),
            ("std", self.std, usual.std),
            ("size", self.size[:1], usual.size[:1]),
        ):
            if own != other:
                options[name] = ",".join(f"{number:g}" for number in own)
        return options | ({"norm": "second output"} if self.norm else {})


def equalised_pixels(faces: Tensor) -> Tensor:
    """Each face's pixels after histogram equalisation, from -1 to 1."""
    return equalize(faces.round().to(torch.uint8)).flatten(1) / 127.5 - 1


PIXELS = Embedder("pixels", equalised_pixels, REGISTERED, on_eyes=True)
SCALES: dict[str, dict[str, Any]] = {
    "-1 to 1": {"mean": 127.5, "std": 127.5},
    "0 to 255": {"mean": 0, "std": 1},
    "0 to 1": {"mean": 0, "std": 255},
    "of ImageNet": {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]},
    "-127.5 to 127.5": {"mean": 127.5, "std": 1},
}
"""The scales on which face networks take their input."""


def load_embedder(photos: Photos) -> tuple[Embedder, Embedder] | None:
    """The embedder that ``photos`` names, on its device: fed as they say, and as it would be if they did not."""
    name, config, device = photos.embedder_name, photos.embedder, torch.device(photos.device)
    if name in ("none", "pixels"):
        return (PIXELS, PIXELS) if name == "pixels" else None
    path, side = config.get("path"), None if config.get("size") is None else int(numbers_in(config["size"])[0])
    if name == "onnx" and not path:
        raise InputError("embedder=onnx needs its file; name it with embedder.path=FILE")
    fixed, scale, outputs = None, "-1 to 1", cast(Outputs, None)
    if name == "module":
        identity, outputs, label = _module(config, device, side or CROP)
    else:
        file = SFACE.fetch(path) if name == "sface" else existing(path or "")
        outputs = network = OnnxNetwork(file, device)
        sface, fixed, label = network.digest == SFACE.checksum, network.size, str(file)
        if name == "sface" and not sface:
            raise InputError(f"{path} is not {SFACE.filename}; fetch that again, or use this file with embedder=onnx")
        if fixed and side and fixed != (side, side):
            raise InputError(f"{file} takes faces of {fixed[0]} × {fixed[1]}; leave out embedder.size={side}")
        identity = "sface" if sface else f"onnx {network.digest[:_DIGITS]}"
        scale = "0 to 255" if sface else scale if network.white is None else f"0 to {network.white}"
    size = fixed or (side or CROP,) * 2
    # A model that was trained without the norm must not be given it.
    wanted = not photos.trained_with or "norm" in Provenance.of(photos.trained_with).feed
    norm = (
        _gives_norm(_run(outputs, torch.linspace(0, 1, size[1], device=device).expand(2, 3, *size), label)) and wanted
    )
    usual = Embedder(identity, partial(_vectors, outputs, label, norm), fixed or (CROP, CROP)).with_options(
        SCALES[scale]
    )
    return replace(usual, size=(size[0], size[1]), norm=norm).with_options(config), usual


def _module(config: Mapping[str, Any], device: torch.device, side: int) -> tuple[str, Outputs, str]:
    """The identity of the module that ``config`` names, the module as a function of any faces, and its name."""
    target = config.get("target")
    if target is None or target == "":
        raise InputError(
            "embedder=module needs the class or function that builds it; name it with embedder.target=NAME"
        )
    module = target if isinstance(target, nn.Module) else _build(target, config.get("arguments") or {})
    if path := config.get("path"):
        weights = existing(path)
        try:
            module.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
        except Exception as error:
            raise InputError(f"{weights} is not a state dict of that module ({first_line(error)}); save one") from error
    digest = hashlib.sha256(type(module).__name__.encode())
    for name, tensor in module.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy())
    module, label = module.eval().to(device), type(module).__name__
    kind = next((each.dtype for each in module.state_dict().values() if each.is_floating_point()), torch.float32)

    def channels_first(faces: Tensor) -> Any:
        return module(faces.to(kind).contiguous())

    def channels_last(faces: Tensor) -> Any:
        return channels_first(faces.permute(0, 2, 3, 1))

    for layout in (channels_first, channels_last):
        with suppress(InputError):
            _run(layout, torch.ones(2, 3, side, side, device=device), label)
            break
    else:
        layout = channels_first  # Its error is the one to report.
    return f"module {digest.hexdigest()[:_DIGITS]}", layout, label


def _build(target: str, arguments: Mapping[str, Any]) -> nn.Module:
    try:
        # Weights that no file replaces are then the same in every run, and so is the embedder's identity.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            module = pkgutil.resolve_name(target)(**arguments)
    except Exception as error:
        raise InputError(
            f"embedder.target={target} cannot be built ({first_line(error)}); check its name and arguments"
        ) from error
    if not isinstance(module, nn.Module):
        raise InputError(f"embedder.target={target} gives a {type(module).__name__}; name what builds an nn.Module")
    return module


@torch.no_grad()
def _run(network: Outputs, faces: Tensor, name: str) -> list[Tensor]:
    """The first two outputs of ``network``, each as (B, k)."""
    try:
        outputs = network(faces)
        outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
        first, *others = (each for each in outputs[:2] if isinstance(each, Tensor))
        return [
            first.flatten(1).float(),
            *(each.reshape(-1, 1).float() for each in others if each.numel() == len(faces)),
        ]
    except Exception as error:  # The network is the user's, and may raise anything.
        shape = " × ".join(map(str, faces.shape))
        raise InputError(
            f"{name} gives no vectors for {shape} faces ({first_line(error)}); name another embedder"
        ) from error


def _gives_norm(outputs: list[Tensor]) -> bool:
    return len(outputs) == 2 and bool(is_unit_length(outputs[0].norm(dim=1)).all() and (outputs[1] > 0).all())


def _vectors(network: Outputs, name: str, norm: bool, faces: Tensor) -> Tensor:
    outputs = _run(network, faces, name)
    return outputs[0] * outputs[1] if norm else outputs[0]
