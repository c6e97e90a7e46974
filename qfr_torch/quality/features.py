"""The quality features of an image, gathered from whatever is known of it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qfr_torch.codes import Codes
from qfr_torch.errors import unknown
from qfr_torch.moments import Standardiser
from qfr_torch.projection import PrincipalComponents
from qfr_torch.quality.shape import ShapeModel

COLUMN_OF = {
    "measures": "features",
    "norm": "embeddings",
    "shape": "landmarks",
    "appearance": "appearance",
}
"""Each source of features, and the column of the samples that it reads."""

_FARTHEST = 8.0


class QualityFeatures(nn.Module):
    """Standardised features (N, F). A missing value counts as the training mean, and none lies beyond 8 deviations.

    Args:
        sources: Any of ``measures`` (the samples' own features), ``norm`` (the logarithm of the embedding's,
            after any projection), ``shape`` and ``appearance`` (Ozay et al. 2009, Eq. 11, 12).
        shape_energy, appearance_energy: The share of variance that each model keeps.
        squares: Whether each feature's square follows, so that a head turned either way can count as bad.
    """

    def __init__(
        self,
        sources: Sequence[str] = (),
        shape_energy: float = 0.9,
        appearance_energy: float = 0.5,
        squares: bool = False,
    ) -> None:
        super().__init__()
        if strays := set(sources) - COLUMN_OF.keys():
            raise unknown("source of features", min(strays), COLUMN_OF)
        self.sources, self.squares = tuple(sources), squares
        self.shape, self.appearance = ShapeModel(shape_energy), PrincipalComponents(appearance_energy)
        self.standardiser = Standardiser()

    def fit(self, columns: Codes, projected: Tensor | None, count: int) -> None:
        """Learns from the ``columns`` of ``count`` training images, and from their ``projected`` embeddings."""
        if "shape" in self.sources:
            self.shape.fit(_complete(columns["landmarks"]))
        if "appearance" in self.sources:
            self.appearance.fit(_complete(columns["appearance"]).flatten(1))
        self.standardiser.fit(self._gather(columns, projected, count))

    def forward(self, columns: Codes, projected: Tensor | None, count: int) -> Tensor:
        """The features of ``count`` images."""
        standard = self.standardiser(self._gather(columns, projected, count))
        standard = standard.nan_to_num(0).clamp(-_FARTHEST, _FARTHEST)
        return torch.cat([standard, standard.square() / 2], 1) if self.squares else standard

    def names(self, measures: Sequence[str]) -> list[str]:
        """A name for each feature, given those of the samples' own. A square has the name of its root."""
        names = {
            "measures": measures,
            "shape": [f"shape_{axis}" for axis in range(len(self.shape.components.axes))],
            "appearance": [f"appearance_{axis}" for axis in range(len(self.appearance.axes))],
        }
        return [name for source in self.sources for name in names.get(source, [f"log_{source}"])] * (1 + self.squares)

    def _gather(self, columns: Codes, projected: Tensor | None, count: int) -> Tensor:
        parts = []
        for source in self.sources:
            values = columns[COLUMN_OF[source]]
            if source == "shape":
                values = self.shape(values)
            elif source == "appearance":
                values = self.appearance(values.flatten(1))
            elif source == "norm" and projected is not None:
                values = projected.norm(dim=1, keepdim=True).log()
            parts.append(values)
        return torch.cat(parts, 1) if parts else self.standardiser.centre.new_zeros(count, 0)


def _complete(values: Tensor) -> Tensor:
    return values[values.flatten(1).isfinite().all(1)]
