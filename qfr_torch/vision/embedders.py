"""What turns a registered face into a vector: its own pixels, an ONNX file, or any ``nn.Module``."""

import hashlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms.v2.functional import equalize

from qfr_torch.base.errors import InputError, first_line
from qfr_torch.base.files import existing
from qfr_torch.data.recipe import Photos
from qfr_torch.vision.faces import CROP
from qfr_torch.vision.hub import SFACE
from qfr_torch.vision.onnx_network import OnnxNetwork
from qfr_torch.vision.registration import REGISTERED

_DIGITS = 16
"""How much of a digest goes into an embedder's identity."""


@dataclass(frozen=True)
class Embedder:
    """A function of registered faces.

    Attributes:
        identity: Its kind and then, for a network, a digest of its content.
        embed: Takes faces (B, C, H, W), with values from 0 to 255, to (B, d).
        size: H and W.
        on_eyes: Whether it takes grey faces registered on the eyes, and not RGB ones on five landmarks.
    """

    identity: str
    embed: Callable[[Tensor], Tensor]
    size: tuple[int, int] = (CROP, CROP)
    on_eyes: bool = False


def equalised_pixels(faces: Tensor) -> Tensor:
    """Each face's pixels after histogram equalisation, from -1 to 1."""
    return _centred(equalize(faces.round().to(torch.uint8)).flatten(1))


PIXELS = Embedder("pixels", equalised_pixels, REGISTERED, on_eyes=True)


def load_embedder(photos: Photos) -> Embedder | None:
    """The embedder that ``photos`` names, on its device."""
    name, path, device = photos.embedder_name, photos.embedder.get("path"), torch.device(photos.device)
    if name in ("none", "pixels"):
        return PIXELS if name == "pixels" else None
    if name == "module":
        return _module_embedder(photos.embedder, device)
    if name == "onnx" and not path:
        raise InputError("embedder=onnx needs its file; name it with embedder.path=FILE")
    embedder = _onnx_embedder(SFACE.fetch(path) if name == "sface" else existing(path or ""), device)
    if name == "sface" and embedder.identity != "sface":
        raise InputError(f"{path} is not {SFACE.filename}; fetch that again, or use this file with embedder=onnx")
    return embedder


def _onnx_embedder(path: Path, device: torch.device) -> Embedder:
    network = OnnxNetwork(path, device)
    sface = network.digest == SFACE.checksum
    unscaled = sface or network.scales_itself
    return Embedder(
        "sface" if sface else f"onnx {network.digest[:_DIGITS]}",
        lambda faces: _vectors(network, faces if unscaled else _centred(faces), str(path)),
        network.size,
    )


def _module_embedder(config: Mapping[str, Any], device: torch.device) -> Embedder:
    target = config.get("target")
    if not target:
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
    module = module.eval().to(device)
    name = type(module).__name__
    return Embedder(f"module {digest.hexdigest()[:_DIGITS]}", lambda faces: _vectors(module, _centred(faces), name))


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


def _vectors(network: Callable[[Tensor], Tensor], faces: Tensor, name: str) -> Tensor:
    try:
        return network(faces).flatten(1).float()
    except Exception as error:  # The network is the user's, and may raise anything.
        shape = " × ".join(map(str, faces.shape))
        raise InputError(
            f"{name} gives no vectors for {shape} faces ({first_line(error)}); name another embedder"
        ) from error


def _centred(values: Tensor) -> Tensor:
    return values / 127.5 - 1
