r"""Finding each probe's best entries in half precision, with proof.

With rounded vectors :math:`\hat p, \hat g`, Cauchy–Schwarz gives

.. math:: p^\top g \le \hat p^\top \hat g + \|p\| \|g - \hat g\| + \|p - \hat p\| \|\hat g\|.

The two error terms are two more columns of the product, which so gives a ceiling on every score. The entries with the
highest ceilings are scored exactly. If the best k of those lie above every other ceiling, they are the best of all.
"""

import torch
from torch import Tensor

from qfr_torch.numerics.blocks import allocate, spans
from qfr_torch.numerics.product import has_tensor_cores
from qfr_torch.numerics.selection import best_columns

ALIGNMENT = 128
"""A rounded gallery has a multiple of so many rows."""
_LOWEST = -60_000.0
"""The ceiling of a failure to acquire, and of the rows that pad a gallery. It is within float16's range."""


def screening_type(vectors: Tensor, probes: int) -> torch.dtype | None:
    """The type in which the device of the float32 ``vectors`` multiplies so many ``probes`` faster, if it has one."""
    if not vectors.is_cpu or vectors.dtype != torch.float32:
        return torch.float16 if has_tensor_cores(vectors) else None
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
        return torch.bfloat16
    # One probe only waits for memory, and torch widens float16 as fast as it can be read.
    return torch.float16 if probes == 1 and capabilities.get("avx2") else None


def round_vectors(vectors: Tensor, kind: torch.dtype, failed: Tensor | None = None) -> Tensor:
    """``vectors`` (N, d) in the type ``kind``, with their side of each error term.

    A gallery's come with the mask of those that ``failed``, and are padded to a multiple of ``ALIGNMENT`` rows.
    """
    (count, size), limits = vectors.shape, torch.finfo(kind)
    shape = count + (0 if failed is None else -count % ALIGNMENT), size + 3 + -(size + 3) % 32
    rounded = allocate(shape, vectors.new_empty(0, dtype=kind)).zero_()
    # This covers the float32 sums, here and in the exact score; and on a GPU, partial sums that are kept in float16.
    slack = shape[1] * 2**-23 + (2**-10 if kind == torch.float16 else 0)
    for rows in spans(count, 2048 if vectors.is_cpu else 2**18):
        rounded[rows, :size] = vectors[rows]
        norm = vectors[rows].norm(dim=1)
        error = (vectors[rows] - rounded[rows, :size]).norm(dim=1).add_(norm, alpha=slack)
        terms = torch.stack([norm, error] if failed is None else [error, norm + error], 1)
        rounded[rows, size : size + 2] = terms.mul_(1 + limits.eps).add_(limits.tiny)
    if failed is None:
        rounded[:, size + 2] = 1
    else:
        rounded[:count, size + 2], rounded[count:, size + 2] = failed * _LOWEST, _LOWEST
    return rounded


def packed(gallery: Tensor) -> Tensor:
    """A rounded gallery in the layout that its device reads fastest. That of oneDNN cannot be sliced."""
    if gallery.is_cpu and gallery.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return torch.ops.mkldnn._reorder_linear_weight(gallery, 16)
    return gallery


def candidates(probes: Tensor, gallery: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For rounded vectors, the ``count`` columns (P, count) with the highest ceilings, and a ceiling (P,) on the rest.

    No shape depends on the data, so a GPU never waits for the host.
    """
    if gallery.is_mkldnn:
        ceilings = torch.ops.mkldnn._linear_pointwise(probes, gallery, None, "none", [], "")
    else:
        ceilings = torch.mv(gallery, probes[0])[None] if len(probes) == 1 else probes @ gallery.T
    highest, columns = best_columns(ceilings, count)
    rest = highest.float().amin(1)
    return columns, rest.add(rest.abs(), alpha=torch.finfo(probes.dtype).eps).clamp_min_(_LOWEST)
