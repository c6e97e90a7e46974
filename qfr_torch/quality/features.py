"""The quality features of an image, gathered from their sources and standardised."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from qfr_torch.data.columns import Columns
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.numerics.state import Stored
from qfr_torch.quality.sources import QualitySource

_FARTHEST = 8.0
"""In standard deviations. It keeps one wild value from overflowing a back end."""


class Feature(NamedTuple):
    """What one column of the features is. A square has the ``name`` of its root."""

    name: str
    camera_specific: bool


class QualityFeatures(nn.Module):
    """Standardised features (N, F). A missing value counts as the training mean, and none lies beyond 8 deviations.

    Args:
        sources: Each with its name, in the order of their features.
        squares: Whether each feature's square follows, so that a head turned either way can count as bad.
    """

    def __init__(self, sources: Sequence[tuple[str, QualitySource]], squares: bool = False) -> None:
        super().__init__()
        self.sources = nn.ModuleList(source for _, source in sources)
        self.source_names, self.squares = [name for name, _ in sources], squares
        self.standardiser = Standardiser()

    def stored(self) -> Stored:
        return {"sources": self.sources, "standardiser": self.standardiser}

    def fit(self, columns: Columns) -> None:
        """Learns from the training images' ``columns``, with their embeddings projected."""
        for source in self._sources:
            values = getattr(columns, source.column)
            whole = values.flatten(1).isfinite().all(1)
            source.fit(values if whole.all() else values[whole])
        self.standardiser.fit(self._unscaled(columns))

    def forward(self, columns: Columns) -> Tensor:
        """The features of N images, from their ``columns`` with the embeddings projected."""
        standard = self.standardiser(self._unscaled(columns)).nan_to_num(0).clamp(-_FARTHEST, _FARTHEST)
        return torch.cat([standard, standard.square() / 2], 1) if self.squares else standard

    def describe(self, example: Columns, measures: Sequence[str]) -> list[Feature]:
        """What each feature is, given an ``example`` of the input and the names of the samples' own features."""
        features = []
        for name, source in zip(self.source_names, self._sources, strict=True):
            numbered = [f"{name}_{number}" for number in range(source(getattr(example, source.column)).shape[1])]
            features += [Feature(each, source.camera_specific) for each in source.names(measures) or numbered]
        return features * (1 + self.squares)

    @property
    def _sources(self) -> list[QualitySource]:
        return cast(list[QualitySource], list(self.sources))

    def _unscaled(self, columns: Columns) -> Tensor:
        parts = [source(getattr(columns, source.column)) for source in self._sources]
        return torch.cat(parts, 1) if parts else self.standardiser.centre.new_zeros(columns.failed.shape[0], 0)
