"""Sources of quality features. Each reads one column of the samples."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.data.columns import Column, is_unit_length
from qfr_torch.numerics.components import PrincipalComponents
from qfr_torch.numerics.state import unfitted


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


def procrustes(shapes: Tensor, target: Tensor) -> Tensor:
    """``shapes`` (N, L, 2) centred, scaled to unit size and turned to lie closest to the centred ``target`` (L, 2)."""
    centred = shapes - shapes.mean(1, keepdim=True)
    quarter_turn = torch.stack([-centred[..., 1], centred[..., 0]], -1)
    cosine, sine = ((part * target).sum((1, 2), keepdim=True) for part in (centred, quarter_turn))
    return F.normalize((cosine * centred + sine * quarter_turn).flatten(1)).view(shapes.shape)


class Shape(QualitySource):
    """Generalised Procrustes alignment of the landmarks, then the components that hold so much of their variance.

    These are the coefficients of a point distribution model (Ozay et al. 2009, Eq. 11).
    """

    column = "landmarks"

    def __init__(self, shape_energy: float = 0.9) -> None:
        super().__init__()
        self.mean_shape = unfitted()
        self.components = PrincipalComponents(shape_energy)

    def applies(self, values: Tensor, projected: bool) -> bool:
        """Two points have no shape: alignment leaves nothing of them."""
        return values.shape[1] > 2

    def fit(self, values: Tensor) -> None:
        self.mean_shape = (values - values.mean(1, keepdim=True)).mean(0)
        for _ in range(5):
            self.mean_shape = procrustes(values, self.mean_shape).mean(0)
        self.components.fit(procrustes(values, self.mean_shape).flatten(1))

    def forward(self, values: Tensor) -> Tensor:
        return self.components(procrustes(values, self.mean_shape).flatten(1))
