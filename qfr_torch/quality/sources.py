"""Sources of quality features. Each reads one column of the samples."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn

from qfr_torch.data.columns import Column, is_unit_length
from qfr_torch.numerics.components import PrincipalComponents


class QualitySource(nn.Module):
    """Gives some of each image's quality features. The constructor's arguments are its options, each with a default."""

    column: ClassVar[Column]
    """What it reads. Embeddings come after any projection."""
    camera_specific: ClassVar[bool] = True
    """Whether what its features say of an image changes with the camera, so that an adapted model ignores them."""

    def applies(self, values: Tensor, projected: bool) -> bool:
        """Whether the training samples' column, ``values``, has anything for it. They may yet be ``projected``."""
        return True

    def fit(self, values: Tensor) -> None:
        """Learns from the column (N, ...) of the training images that have it whole."""

    def forward(self, values: Tensor) -> Tensor:
        """The features (N, F) of the column ``values`` (N, ...), on any scale. NaN is a missing value."""
        raise NotImplementedError

    def names(self, measures: Sequence[str]) -> Sequence[str] | None:
        """A name for each feature, given those of the samples' own. By default they are numbered."""
        return None


class Measures(QualitySource):
    """The samples' own features."""

    column = "features"

    def forward(self, values: Tensor) -> Tensor:
        return values

    def names(self, measures: Sequence[str]) -> Sequence[str]:
        return measures


class Norm(QualitySource):
    """The logarithm of the embedding's length, which most networks make longer for a clearer face."""

    column = "embeddings"
    camera_specific = False

    def applies(self, values: Tensor, projected: bool) -> bool:
        return projected or not is_unit_length(values.float().norm(dim=1)).all()

    def forward(self, values: Tensor) -> Tensor:
        return values.norm(dim=1, keepdim=True).log()

    def names(self, measures: Sequence[str]) -> Sequence[str]:
        return ["log_norm"]


class Appearance(QualitySource):
    """The principal components of the grey face that hold so much of its variance (Ozay et al. 2009, Eq. 12)."""

    column = "appearance"

    def __init__(self, appearance_energy: float = 0.5) -> None:
        super().__init__()
        self.components = PrincipalComponents(appearance_energy)

    def fit(self, values: Tensor) -> None:
        self.components.fit(values.flatten(1))

    def forward(self, values: Tensor) -> Tensor:
        return self.components(values.flatten(1))
