"""An ArcFace-style ONNX file, run by ONNX Runtime."""

import hashlib
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.base.errors import InputError, first_line
from qfr_torch.vision.faces import CROP
from qfr_torch.vision.hub import optional, sha256


class OnnxNetwork:
    """A network from (B, 3, H, W) faces to its first output, which several threads may call at once.

    Attributes:
        size: H and W.
        digest: The file's SHA-256, or one of the file and the weights that lie beside it.
        scales_itself: Whether the graph begins by shifting and scaling its input, as those from MXNet do.
    """

    def __init__(self, path: Path, device: torch.device) -> None:
        onnx, runtime = optional("onnx"), optional("onnxruntime")
        try:
            self._session = _session(runtime, path, device)
            graph = onnx.load(path, format="protobuf", load_external_data=False).graph
        except Exception as error:  # Neither library's errors have a common base.
            raise InputError(f"{path} is not an ONNX model that runs ({first_line(error)}); export it again") from error
        inputs = self._session.get_inputs()
        shapes = [[size if isinstance(size, int) and size > 0 else None for size in given.shape] for given in inputs]
        match shapes:
            case [[batch, 3 | None, height, width]] if inputs[0].type == "tensor(float)":
                self._input, self._batch, self.size = inputs[0].name, batch, (height or CROP, width or CROP)
            case _:
                found = ", ".join(f"{given.type} {given.shape}" for given in inputs)
                raise InputError(f"{path} takes {found}; an embedder takes one float32 input, N × 3 × 112 × 112")
        self.digest = _digest(path, graph)
        self.scales_itself = _first_operations(graph, self._input)[:2] in (["Sub", "Mul"], ["Sub", "Div"])

    def __call__(self, faces: Tensor) -> Tensor:
        size = self._batch or len(faces)
        batches = F.pad(faces.cpu(), (0, 0, 0, 0, 0, 0, 0, -len(faces) % size)).split(size)
        outputs = [self._session.run(None, {self._input: batch.numpy()})[0] for batch in batches]
        return torch.cat([torch.from_numpy(output) for output in outputs])[: len(faces)]


def _session(runtime: Any, path: Path, device: torch.device) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # The callers' threads fill the cores.
    options.log_severity_level = 4  # Its errors are raised as well as logged.
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and "CUDAExecutionProvider" in runtime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index or 0}))
    return runtime.InferenceSession(str(path), options, providers=providers)


def _digest(path: Path, graph: Any) -> str:
    beside = {entry.value for tensor in graph.initializer for entry in tensor.external_data if entry.key == "location"}
    digests = [sha256(file) for file in (path, *(path.parent / name for name in sorted(beside)))]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if beside else digests[0]


def _first_operations(graph: Any, tensor: str) -> list[str]:
    """The operations along one path from ``tensor``, but for those that change no value."""
    operations = []
    for node in graph.node:
        if tensor in node.input:
            tensor = node.output[0]
            operations.append(node.op_type)
    return [operation for operation in operations if operation not in ("Identity", "Cast")]
