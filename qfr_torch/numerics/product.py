"""The matrix product that all scoring runs on, by the fastest float32-accurate route on each device.

On a GPU that is the tensor cores, without TF32's loss. Each value is split into a high and a low float16, which hold 22
of its bits. Three of the four cross terms are summed in float32 by one product; the fourth is below float32's rounding.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.numerics.blocks import spans, take_rows

# Multiply-adds below which the plain product wins, as the other routes have a cost for each call.
_WORTH_ONEDNN = 2**22
WORTH_SPLITTING = 2**33
LARGEST_UNSCALED = 2.0**14
"""Larger values must be scaled down before they are split, lest float16 overflow."""


def has_tensor_cores(values: Tensor) -> bool:
    """Whether ``values`` are float32, on a GPU that multiplies float16 many times faster."""
    return (
        values.dtype == torch.float32 and values.is_cuda and torch.cuda.get_device_capability(values.device) >= (8, 0)
    )


def product(rows: Tensor, columns: Tensor, out: Tensor | None = None) -> Tensor:
    """``rows`` (P, d) times the transpose of ``columns`` (G, d), giving (P, G), in ``out`` if that is given."""
    differentiated = torch.is_grad_enabled() and (rows.requires_grad or columns.requires_grad)
    plain = rows.dtype == torch.float32 and rows.is_cpu and not differentiated and not torch.compiler.is_compiling()
    if plain and rows.shape[0] * columns.numel() >= _WORTH_ONEDNN and torch.backends.mkldnn.is_available():
        found = _onednn_product(rows.contiguous(), columns.contiguous())
        return found if out is None else out.copy_(found)
    return torch.matmul(rows, columns.T, out=out)


def _onednn_product(rows: Tensor, columns: Tensor) -> Tensor:
    """``torch.mm`` goes to MKL, which runs at half speed on AMD, while oneDNN picks its kernel by instruction set."""
    if len(rows) < len(columns):
        return torch.ops.mkldnn._linear_pointwise(rows, columns, None, "none", [], "")
    # As a 1 × 1 convolution it is a tenth faster, once there are rows enough to repay repacking the columns.
    image = rows.view(1, len(rows), 1, -1).permute(0, 3, 1, 2)
    filtered = torch.mkldnn_convolution(image, columns[:, :, None, None], None, (0, 0), (1, 1), (1, 1), 1)
    return filtered.permute(0, 2, 3, 1).reshape(len(rows), len(columns)).contiguous()


def split(vectors: Tensor, probes: bool) -> Tensor:
    """``vectors`` (N, d), of at most ``LARGEST_UNSCALED``, as one side (N, about 3 d) of :func:`split_product`."""
    padded = F.pad(vectors, (0, -vectors.shape[1] % 8))
    high = padded.half()
    low = padded.sub_(high).half()
    # The small terms come first, so that they are not rounded away against the running sum.
    return torch.cat([low, high, high] if probes else [high, low, high], 1)


def unit_of(vectors: Tensor) -> Tensor:
    """The power of two in which ``vectors`` of any size suit :func:`split` best. Finding it needs no wait for the
    host."""
    return (vectors.abs().nan_to_num(0, 0).amax().clamp_min(1e-12) / LARGEST_UNSCALED).log2().ceil().exp2()


def split_product(rows: Tensor, columns: Tensor, out: Tensor | None = None) -> Tensor:
    """The float32 :func:`product` of two sides that are :func:`split`."""
    if not rows.is_cuda:
        return torch.mm(rows.float(), columns.float().T, out=out)
    if out is not None and out.is_contiguous():
        return torch.mm(rows, columns.T, out_dtype=torch.float32, out=out)
    found = torch.mm(rows, columns.T, out_dtype=torch.float32)
    return found if out is None else out.copy_(found)


def listed_products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The inner products (T,) of the ``rows`` of ``left`` and those ``columns`` of ``right``, a few at a time."""
    products = left.new_empty(len(rows))
    for pairs in spans(len(rows), 1024 if left.is_cpu else 2**16):
        products[pairs] = torch.linalg.vecdot(take_rows(left, rows[pairs]), take_rows(right, columns[pairs]))
    return products
