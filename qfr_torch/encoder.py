"""The per-image encoder on its own, for serving without Python."""

import json
import logging
import warnings
from copy import deepcopy
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from qfr_torch.codes import SIDES
from qfr_torch.errors import InputError
from qfr_torch.files import PathLike, atomic
from qfr_torch.verifier import Verifier


class Encoder(nn.Module):
    """From the columns of N images to their vectors as probes and as gallery entries, as :meth:`Verifier.vectors`."""

    def __init__(self, verifier: Verifier) -> None:
        super().__init__()
        self.verifier, self.columns = verifier, list(verifier.signature.shapes)

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        """Takes a tensor for each of ``columns``. A NaN, infinite or zero embedding gives NaN."""
        columns = dict(zip(self.columns, values, strict=True))
        usable = columns["embeddings"].norm(dim=1, keepdim=True).log().abs() < torch.inf
        codes = (self.verifier.encode_columns(columns, usable.shape[0], side) for side in SIDES)
        return tuple(self.verifier.pad_vectors(each).where(usable, torch.nan) for each in codes)


def export_onnx(verifier: Verifier, path: PathLike) -> None:
    """Writes the :class:`Encoder` for any batch size, with the order of its features in the file's metadata."""
    verifier.require_inner_product()
    if find_spec("onnxscript") is None:
        raise InputError('writing ONNX needs the onnx extra; in a clone of qfr-torch, run: pip install ".[onnx]"')
    encoder, batch = Encoder(deepcopy(verifier).cpu()).eval(), torch.export.Dim("images")
    examples = tuple(torch.rand(3, *shape) for shape in verifier.signature.shapes.values())
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                encoder,
                examples,
                input_names=encoder.columns,
                output_names=["probes", "gallery"],
                dynamic_shapes=(tuple({0: batch} for _ in examples),),
                verbose=False,
            )
    finally:
        log.setLevel(level)
    assert program is not None
    program.model.metadata_props["feature_names"] = json.dumps(verifier.signature.measures)
    # The exporter notes each node's source file and line, which would publish this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    with atomic(path) as draft:
        draft.write_bytes(program.model_proto.SerializeToString())
