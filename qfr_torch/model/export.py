"""The vectors whose inner product is the score, and the encoder that makes them as an ONNX file."""

import json
import logging
import warnings
from copy import deepcopy
from importlib.util import find_spec

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.base import Backend
from qfr_torch.base.errors import InputError
from qfr_torch.base.files import PathLike, atomic
from qfr_torch.data.columns import Columns
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.scorer import Scorer
from qfr_torch.numerics.codes import SIDES


def require_inner_product(backend: Backend) -> None:
    """Refuses a back end that has no vectors."""
    if not backend.inner_product:
        raise InputError("the score of this model is no inner product; use bilinear, plda or raw on embeddings")


def padded_vectors(encoded: Encoded) -> Tensor:
    """The vectors, with zeros up to a multiple of 32 so that product quantisation can split them; NaN for a failure."""
    vectors = encoded.codes["vector"]
    return F.pad(vectors, (0, -vectors.shape[1] % 32)).masked_fill(encoded.failed[:, None], torch.nan)


class VectorEncoder(nn.Module):
    """From the columns of N images to their vectors as probes and as gallery entries."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__()
        self.scorer, self.columns = scorer, list(scorer.front_end.signature.shapes)
        self.stages = nn.ModuleList([scorer.front_end, scorer.backend, scorer.calibration])

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        """Takes a tensor for each of ``columns``. A NaN, infinite or zero embedding gives NaN."""
        named = dict(zip(self.columns, values, strict=True))
        columns = Columns(torch.zeros_like(named["embeddings"][:, 0], dtype=torch.bool), **named)
        return tuple(padded_vectors(self.scorer.encode_columns(columns, side)) for side in SIDES)


def export_onnx(scorer: Scorer, path: PathLike) -> None:
    """Writes the :class:`VectorEncoder` in float32 for any batch size, with its features' order in the metadata."""
    require_inner_product(scorer.backend)
    if find_spec("onnxscript") is None:
        raise InputError('writing ONNX needs the onnx extra; in a clone of qfr-torch, run: pip install ".[onnx]"')
    encoder, batch = VectorEncoder(deepcopy(scorer)).cpu().float().eval(), torch.export.Dim("images")
    signature = scorer.front_end.signature
    examples = tuple(torch.ones(3, *shape, dtype=torch.float32) for shape in signature.shapes.values())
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
    program.model.metadata_props["feature_names"] = json.dumps(signature.measures)
    # The exporter notes each node's source file and line, which would publish this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    with atomic(path) as draft:
        draft.write_bytes(program.model_proto.SerializeToString())
