"""The numeric columns of some samples, as a model reads them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from qfr_torch.data.templates import Templates

Column = Literal["embeddings", "features", "landmarks", "appearance"]

_UNIT_TOLERANCE = 0.005
"""Wide enough for unit vectors that were stored in 16 bits."""


def is_unit_length(norms: Any) -> Any:
    """Whether a norm, or each of a tensor of them, is that of a normalised embedding."""
    return abs(norms - 1) < _UNIT_TOLERANCE


@dataclass(frozen=True)
class Columns:
    """N images or templates, on the model's device and in its type. A column that the model does not read is ``None``.

    Attributes:
        failed: (N,) mask of the failures to acquire, whose embeddings are harmless stand-ins once :meth:`screened`.
    """

    failed: Tensor
    embeddings: Tensor | None = None
    features: Tensor | None = None
    landmarks: Tensor | None = None
    appearance: Tensor | None = None

    def screened(self) -> Columns:
        """With each NaN, infinite or zero embedding failed, and replaced so that it spoils no other row."""
        if self.embeddings is None:
            return self
        failed = self.failed | ~(self.embeddings.norm(dim=1).log().abs() < math.inf)
        if failed.is_cpu and not torch.compiler.is_compiling() and not failed.any():
            return self
        return replace(self, failed=failed, embeddings=self.embeddings.masked_fill(failed[:, None], 1))

    def pooled(self, templates: Templates) -> Columns:
        """The mean of each template's images. A template fails if all of them do."""
        columns = {name: values for name in get_args(Column) if (values := getattr(self, name)) is not None}
        means = Columns(templates.sizes == 0, **{name: templates.mean(values) for name, values in columns.items()})
        if means.embeddings is not None:
            means.embeddings.masked_fill_(means.failed[:, None], 1)
        return means
