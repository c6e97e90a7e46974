"""Linear projections: principal components, and paper 2's LDA space."""

import torch
from torch import Tensor, nn

from qfr_torch.codes import unfitted
from qfr_torch.errors import InputError
from qfr_torch.moments import discriminant_axes, shrink, within_between
from qfr_torch.scoring.product import product

_LARGEST_EXACT = 1024


class Projection(nn.Module):
    r""":math:`P^\top (x - \bar x)`, where the rows of ``axes`` are the columns of :math:`P`."""

    def __init__(self) -> None:
        super().__init__()
        self.mean, self.axes = unfitted(), unfitted()

    def forward(self, values: Tensor) -> Tensor:
        """Projects ``values`` (N, d) to (N, k)."""
        return product(values - self.mean, self.axes)


class PrincipalComponents(Projection):
    """The leading components, up to ``energy`` of the variance and at most ``most`` (Ozay et al. 2009, Eq. 11, 12)."""

    def __init__(self, energy: float = 1.0, most: int = 300) -> None:
        super().__init__()
        self.energy, self.most = energy, most

    def fit(self, values: Tensor) -> None:
        """Learns from ``values`` (N, d)."""
        self.mean = values.mean(0)
        centred = values - self.mean
        if min(centred.shape) > _LARGEST_EXACT:
            _, singular, axes = torch.svd_lowrank(centred, q=min(self.most + 20, *centred.shape))
            variances, axes = singular.square(), axes.T
        elif len(centred) < centred.shape[1]:
            variances, mixtures = torch.linalg.eigh(product(centred, centred).double())
            variances, axes = variances.flip(0), nn.functional.normalize(mixtures.flip(1).T.to(centred) @ centred)
        else:
            variances, axes = torch.linalg.eigh(centred.T.double() @ centred.double())
            variances, axes = variances.flip(0), axes.flip(1).T.to(centred)
        needed = (variances.cumsum(0) - variances < self.energy * centred.square().sum()) & (
            variances > 1e-6 * variances[0]
        )
        self.axes = axes[: min(max(int(needed.sum()), 1), self.most)].contiguous()


class Eigenfaces(Projection):
    """Whitened PCA, for a back end that learns from the people itself and would be misled by an LDA fitted on them.

    It keeps at most ``components``, and a third as many as there are images: later axes fit only the training images.
    """

    supervised = False

    def __init__(self, components: int = 300) -> None:
        super().__init__()
        self.components = components

    def fit(self, values: Tensor, people: Tensor) -> None:
        """Learns from ``values`` (N, d)."""
        principal = PrincipalComponents(most=min(self.components, max(len(values) // 3, 2)))
        principal.fit(values)
        deviations = principal(values).std(0).clamp_min(1e-12)
        self.mean, self.axes = principal.mean, principal.axes / deviations[:, None]


class LinearDiscriminant(Projection):
    """PCA and then LDA, folded into one matrix (Sadeghi and Kittler 2006, Section 4.2).

    Args:
        components: The most principal components. No more are kept than half the degrees of freedom within people, so
            the fit is stable when there are fewer images than pixels.
        dimensions: The most LDA axes.
        shrinkage: How far the within-person covariance moves toward a sphere.
        whiten: Whether that covariance becomes the identity. The paper scales the axes to unit length instead.
    """

    supervised = True

    def __init__(
        self, components: int = 300, dimensions: int = 150, shrinkage: float = 0.01, whiten: bool = True
    ) -> None:
        super().__init__()
        self.components, self.dimensions, self.shrinkage, self.whiten = components, dimensions, shrinkage, whiten

    def fit(self, values: Tensor, people: Tensor) -> None:
        """Learns from the world set's ``values`` (N, d) and ``people`` (N,)."""
        count = len(people.unique())
        if count < 2 or len(values) == count:
            raise InputError("LDA needs two people or more, and somebody with two images; add training people")
        principal = PrincipalComponents(most=min(self.components, max((len(values) - count) // 2, 2)))
        principal.fit(values)
        within, between = within_between(principal(values).double(), people)
        _, axes = discriminant_axes(shrink(within, self.shrinkage), between)
        axes = axes[:, : min(self.dimensions, max(count - 1, 2))].T.to(values) @ principal.axes
        self.mean, self.axes = principal.mean, axes if self.whiten else nn.functional.normalize(axes)


PROJECTIONS: dict[str, type[Eigenfaces | LinearDiscriminant]] = {"pca": Eigenfaces, "lda": LinearDiscriminant}
