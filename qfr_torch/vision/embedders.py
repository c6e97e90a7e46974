"""What turns a registered face into a vector: its own pixels, an ONNX file, or any ``nn.Module``."""

import hashlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.v2.functional import equalize

from qfr_torch.data.paths import existing, first_line
from qfr_torch.data.recipe import Photos
from qfr_torch.errors import InputError
from qfr_torch.vision.faces import CROP
from qfr_torch.vision.hub import SFACE, optional, sha256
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
    onnx, runtime = optional("onnx"), optional("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    # Threads that spin while they wait would take the cores from those that decode the next photos.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0}))
    try:
        session = runtime.InferenceSession(str(path), options, providers=providers)
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except Exception as error:  # Neither library's errors have a common base.
        raise InputError(
            f"{path} is not an ONNX model that can be run ({first_line(error)}); export it again"
        ) from error

    inputs = session.get_inputs()
    shape = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape] if inputs else []
    if len(inputs) != 1 or inputs[0].type != "tensor(float)" or len(shape) != 4 or shape[1] not in (3, None):
        found = ", ".join(f"{given.type} {given.shape}" for given in inputs)
        raise InputError(f"{path} takes {found}; an embedder takes one float32 input, N × 3 × 112 × 112")
    digest = sha256(path)
    sface = digest == SFACE.checksum
    scales_itself = sface or _begins_with_sub_and_mul(graph, inputs[0].name)
    output = [session.get_outputs()[0].name]

    def run(faces: Tensor) -> Tensor:
        # A graph with a fixed batch size gets its last batch filled up.
        filled = F.pad(faces, (0, 0, 0, 0, 0, 0, 0, (shape[0] or len(faces)) - len(faces)))
        return torch.from_numpy(np.asarray(session.run(output, {inputs[0].name: filled.numpy()})[0])[: len(faces)])

    def embed(faces: Tensor) -> Tensor:
        faces = (faces if scales_itself else _centred(faces)).cpu()
        return torch.cat([_vectors(run, batch, str(path)) for batch in faces.split(shape[0] or len(faces))])

    beside = {entry.value for tensor in graph.initializer for entry in tensor.external_data if entry.key == "location"}
    if beside:
        digest = hashlib.sha256(
            "".join([digest, *(sha256(path.parent / name) for name in sorted(beside))]).encode()
        ).hexdigest()
    return Embedder("sface" if sface else f"onnx {digest[:_DIGITS]}", embed, (shape[2] or CROP, shape[3] or CROP))


def _begins_with_sub_and_mul(graph: Any, tensor: str) -> bool:
    """Whether the graph scales its own input, as those converted from MXNet do."""
    operations = []
    for node in graph.node:
        if tensor in node.input:
            tensor = node.output[0]
            if node.op_type not in ("Identity", "Cast"):
                operations.append(node.op_type)
    return operations[:2] in (["Sub", "Mul"], ["Sub", "Div"])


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
