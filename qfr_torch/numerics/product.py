"""The matrix product that all scoring runs on, by the fastest float32-accurate route on each device."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Multiply-adds below which the plain product wins, as the other routes have a cost for each call.
_WORTH_ONEDNN = 2**22
_WORTH_SPLITTING = 2**33


def product(rows: Tensor, columns: Tensor) -> Tensor:
    """``rows`` (P, d) times the transpose of ``columns`` (G, d), giving (P, G)."""
    differentiated = torch.is_grad_enabled() and (rows.requires_grad or columns.requires_grad)
    if rows.dtype == torch.float32 and not differentiated and not torch.compiler.is_compiling():
        work = rows.shape[0] * columns.numel()
        if rows.is_cpu and work >= _WORTH_ONEDNN and torch.backends.mkldnn.is_available():
            return _onednn_product(rows.contiguous(), columns.contiguous())
        if rows.is_cuda and work >= _WORTH_SPLITTING and torch.cuda.get_device_capability(rows.device) >= (8, 0):
            return split_product(rows, columns)
    return rows @ columns.T


def _onednn_product(rows: Tensor, columns: Tensor) -> Tensor:
    """``torch.mm`` goes to MKL, which runs at half speed on AMD, while oneDNN picks its kernel by instruction set."""
    if len(rows) < len(columns):
        return torch.ops.mkldnn._linear_pointwise(rows, columns, None, "none", [], "")
    # As a 1 × 1 convolution it is a tenth faster, once there are rows enough to repay repacking the columns.
    image = rows.view(1, len(rows), 1, -1).permute(0, 3, 1, 2)
    filtered = torch.mkldnn_convolution(image, columns[:, :, None, None], None, (0, 0), (1, 1), (1, 1), 1)
    return filtered.permute(0, 2, 3, 1).reshape(len(rows), len(columns)).contiguous()


def split_product(rows: Tensor, columns: Tensor) -> Tensor:
    """:func:`product` on tensor cores, without TF32's loss.

    Each value is split into a high and a low float16, which hold 22 of its bits. Three of the four cross terms are
    summed in float32 by one product; the fourth is below float32's own rounding.
    """
    (row_high, row_low, row_unit), (high, low, unit) = _split(rows), _split(columns)
    # The small terms come first, so that they are not rounded away against the running sum.
    left, right = torch.cat([row_low, row_high, row_high], 1), torch.cat([high, low, high], 1)
    total = torch.mm(left, right.T, out_dtype=torch.float32) if left.is_cuda else left.float() @ right.float().T
    return total.mul_(row_unit * unit)


def _split(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    unit = (matrix.abs().nan_to_num(0, 0).amax().clamp_min(1e-12).log2().ceil() - 14).exp2()
    scaled = F.pad(matrix / unit, (0, -matrix.shape[1] % 8))
    high = scaled.half()
    return high, (scaled - high).half(), unit
