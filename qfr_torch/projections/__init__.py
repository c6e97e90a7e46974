"""Projections: from an embedding, or pixels, to the space in which the matchers work."""

from qfr_torch.projections.base import Projection
from qfr_torch.projections.discriminant import LinearDiscriminant
from qfr_torch.projections.eigenfaces import Eigenfaces

PROJECTIONS: dict[str, type[Projection]] = {"pca": Eigenfaces, "lda": LinearDiscriminant}
