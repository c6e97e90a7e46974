r"""Ruling pairs out of a search in bfloat16, with proof.

With rounded vectors :math:`\hat p, \hat g`, Cauchy–Schwarz gives

.. math:: p^\top g \le \hat p^\top \hat g + \|p\| \|g - \hat g\| + \|p - \hat p\| \|\hat g\|.

The two error terms and the score to beat are three more columns of the product. Its sign alone then says whether a pair
may be among the best, and rounding the result never changes a sign.
"""

import torch
from torch import Tensor

from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.selection import GROUP

_ROUND_UP = 1 + 2**-6
"""Keeps a bound a bound after it is rounded to bfloat16's eight bits."""
_MOST_CANDIDATES = 1 / 128
"""Scoring a listed pair costs about as much as scoring 128 pairs of a tile."""


def can_screen(vectors: Tensor) -> bool:
    """Whether ``vectors`` are on a CPU whose bfloat16 product is faster than its float32 one."""
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return bool(native) and vectors.is_cpu and vectors.dtype == torch.float32


def round_vectors(vectors: Tensor, probes: bool) -> Tensor:
    """(N, d) vectors as (N, d + 3) in bfloat16, with their side of each error term."""
    rounded = vectors.new_ones(len(vectors), vectors.shape[1] + 3, dtype=torch.bfloat16)
    for rows in spans(len(vectors), 2048):
        rounded[rows, :-3] = vectors[rows]
        norm, error = vectors[rows].norm(dim=1), (vectors[rows] - rounded[rows, :-3]).norm(dim=1)
        # This also covers the float32 sums, here and in the exact score.
        error += norm * rounded.shape[1] * 2**-23
        rounded[rows, -3:-1] = _ROUND_UP * torch.stack([norm, error] if probes else [error, norm], 1)
    return rounded


def candidates(probes: Tensor, gallery: Tensor, to_beat: Tensor) -> tuple[Tensor, Tensor] | None:
    """The rows and columns of all pairs of rounded vectors that may reach their probe's ``to_beat``.

    Gives ``None`` where scoring the whole tile would be cheaper.
    """
    groups, ragged = divmod(len(gallery), GROUP)
    if ragged or to_beat.isinf().any():
        return None
    probes[:, -1] = (_ROUND_UP - 1) / 2 * to_beat.abs() - to_beat
    signs = (probes @ gallery.T).view(torch.int16).view(-1, GROUP, groups)
    rows, leaders = (signs.amax(1) >= 0).nonzero(as_tuple=True)
    if len(rows) > _MOST_CANDIDATES * signs.numel():
        return None
    found, members = (signs[rows, :, leaders] >= 0).nonzero(as_tuple=True)
    return (rows[found], leaders[found] + groups * members) if len(found) <= _MOST_CANDIDATES * signs.numel() else None
