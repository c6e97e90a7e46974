"""A face network in an ONNX file, run by ONNX Runtime."""

import hashlib
import warnings
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.base.errors import InputError, first_line
from qfr_torch.vision.hub import optional, sha256

_TYPES = {
    "tensor(float)": torch.float32,
    "tensor(float16)": torch.float16,
    "tensor(double)": torch.float64,
    "tensor(uint8)": torch.uint8,
}
_AT_ONCE_ON_A_CPU = 2
"""More faces' activations would not stay in its cache."""


class OnnxNetwork:
    """A network from (B, 3, H, W) faces to its outputs, which several threads may call at once.

    Attributes:
        size: H and W, or ``None`` if any will do.
        digest: The file's SHA-256, or one of the file and the weights that lie beside it.
        white: The value that white should have, 255 or 1, if the graph begins by scaling its input; otherwise ``None``.
    """

    def __init__(self, path: Path, device: torch.device) -> None:
        onnx, runtime = optional("onnx"), optional("onnxruntime")
        try:
            model = onnx.load(path, format="protobuf", load_external_data=False)
            graph, whole = model.graph, not any(each.external_data for each in model.graph.initializer)
            source = _without_prelu(onnx, model) if whole and device.type == "cpu" else str(path)
            # One for each number of threads that a caller has: a batch's workers have one each, and a lone photo all.
            self._session = cache(partial(_session, runtime, source, device))
            session = self._session(1)
        except Exception as error:  # Neither library's errors have a common base.
            raise InputError(f"{path} is not an ONNX model that runs ({first_line(error)}); export it again") from error
        self._on_gpu = on_gpu = "CUDAExecutionProvider" in session.get_providers()
        if device.type == "cuda" and not on_gpu:
            warnings.warn(
                f"{path.name} runs on the CPU, since this ONNX Runtime has no CUDA; install onnxruntime-gpu",
                stacklevel=1,
            )
        inputs = session.get_inputs()
        shapes = [[size if isinstance(size, int) and size > 0 else None for size in given.shape] for given in inputs]
        match shapes:
            case [[batch, height, width, 3]] if inputs[0].type in _TYPES:
                self._channels_last = True
            case [[batch, 3 | None, height, width]] if inputs[0].type in _TYPES:
                self._channels_last = False
            case _:
                found = ", ".join(f"{given.type} {given.shape}" for given in inputs)
                raise InputError(f"{path} takes {found}; an embedder takes one input, N × 3 × H × W or N × H × W × 3")
        self._input, self._type, self._batch = inputs[0].name, _TYPES[inputs[0].type], batch
        self._at_once = batch or (2**16 if on_gpu else _AT_ONCE_ON_A_CPU)
        self.size = (height, width) if height and width else None
        self.digest = _digest(path, graph)
        self.white = 255 if self._type == torch.uint8 else _white(onnx, graph, self._input)

    def __call__(self, faces: Tensor) -> list[Tensor]:
        given = faces.permute(0, 2, 3, 1) if self._channels_last else faces
        given = (given.round() if self._type == torch.uint8 else given).to("cpu", self._type).contiguous()
        if self._batch and (spare := -len(faces) % self._batch):
            given = F.pad(given, (0, 0, 0, 0, 0, 0, 0, spare))
        session = self._session(1 if self._on_gpu else torch.get_num_threads())
        runs = [session.run(None, {self._input: batch.numpy()}) for batch in given.split(self._at_once)]
        joined = (np.concatenate([np.atleast_1d(part) for part in parts]) for parts in zip(*runs, strict=True))
        return [torch.from_numpy(output[: len(faces)]) for output in joined]


def _session(runtime: Any, source: str | bytes, device: torch.device, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads would otherwise go on spinning while the next photo is decoded.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4  # Its errors are raised as well as logged.
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0}))
    return runtime.InferenceSession(source, options, providers=providers)


def _without_prelu(onnx: Any, model: Any) -> bytes:
    """``model`` with each PRelu as ``relu(x) + slope * (x - relu(x))``, which gives the same numbers.

    On a CPU, ONNX Runtime's own PRelu takes half of the time of a small face network.
    """
    copy, nodes = deepcopy(model), []
    for node in model.graph.node:
        if node.op_type != "PRelu":
            nodes.append(node)
            continue
        (given, slope), (above, below, scaled) = node.input, (f"{node.output[0]}/qfr_{n}" for n in range(3))
        steps = (
            ("Relu", [given], [above]),
            ("Sub", [given, above], [below]),
            ("Mul", [below, slope], [scaled]),
            ("Add", [above, scaled], node.output),
        )
        nodes += [onnx.helper.make_node(*step) for step in steps]
    copy.graph.ClearField("node")
    copy.graph.node.extend(nodes)
    return copy.SerializeToString()


def _digest(path: Path, graph: Any) -> str:
    beside = {entry.value for tensor in graph.initializer for entry in tensor.external_data if entry.key == "location"}
    digests = [sha256(file) for file in (path, *(path.parent / name for name in sorted(beside)))]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if beside else digests[0]


def _white(onnx: Any, graph: Any, tensor: str) -> int | None:
    """From the product of the constants by which the graph scales ``tensor`` before it does anything else."""
    constants = {each.name: each for each in graph.initializer if not each.external_data}
    constants |= {
        node.output[0]: node.attribute[0].t
        for node in graph.node
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }
    gain, shifted = 1.0, False
    for node in graph.node:
        if node.op_type in ("Identity", "Cast", "Reshape", "Unsqueeze") and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        if tensor not in node.input:
            continue
        known = [onnx.numpy_helper.to_array(constants[name]) for name in node.input if name in constants]
        if node.op_type in ("Mul", "Div") and known and known[0].all():
            gain *= float(np.abs(known[0]).mean()) ** (1 if node.op_type == "Mul" else -1)
        elif node.op_type not in ("Add", "Sub", "Identity", "Cast", "Transpose"):
            break
        tensor, shifted = node.output[0], shifted or node.op_type in ("Add", "Sub")
    return 255 if gain < 0.1 else 1 if gain > 1.5 and shifted else None
