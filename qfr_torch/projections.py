"""Projections: from an embedding, or pixels, to the space in which the matchers work."""

from typing import ClassVar

from torch import Tensor, nn

from qfr_torch.base.errors import InputError
from qfr_torch.numerics.components import LinearMap, PrincipalComponents
from qfr_torch.numerics.moments import discriminant_axes, shrink, within_between


class Projection(LinearMap):
    """Maps embeddings, or pixels, to the space in which the matchers work."""

    supervised: ClassVar[bool] = False
    """Whether it learns who is who, which makes the scores of its training people too good to learn from."""

    def fit(self, values: Tensor, people: Tensor) -> None:
        """Learns from ``values`` (N, d) and a number for each one's person, ``people`` (N,)."""
        raise NotImplementedError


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
        count = len(people.unique())
        if count < 2 or len(values) == count:
            raise InputError("LDA needs two people or more, and somebody with two images; add training people")
        principal = PrincipalComponents(most=min(self.components, max((len(values) - count) // 2, 2)))
        principal.fit(values)
        within, between = within_between(principal(values).double(), people)
        _, axes = discriminant_axes(shrink(within, self.shrinkage), between)
        axes = axes[:, : min(self.dimensions, max(count - 1, 2))].T.to(values) @ principal.axes
        self.mean, self.axes = principal.mean, axes if self.whiten else nn.functional.normalize(axes)


class Eigenfaces(Projection):
    """Whitened PCA, for a back end that learns from the people itself and would be misled by an LDA fitted on them.

    It keeps at most ``components``, and a third as many as there are images: later axes fit only the training images.
    """

    def __init__(self, components: int = 300) -> None:
        super().__init__()
        self.components = components

    def fit(self, values: Tensor, people: Tensor) -> None:
        principal = PrincipalComponents(most=min(self.components, max(len(values) // 3, 2)))
        principal.fit(values)
        deviations = principal(values).std(0).clamp_min(1e-12)
        self.mean, self.axes = principal.mean, principal.axes / deviations[:, None]


PROJECTIONS: dict[str, type[Projection]] = {"pca": Eigenfaces, "lda": LinearDiscriminant}
