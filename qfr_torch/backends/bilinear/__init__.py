"""The default method: quality sets how a score is read, in a form that is one inner product."""

from qfr_torch.backends.bilinear.backend import Bilinear

__all__ = ["Bilinear"]
