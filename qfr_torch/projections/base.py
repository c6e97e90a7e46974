"""What every projection does."""

from typing import ClassVar

from torch import Tensor

from qfr_torch.numerics.components import LinearMap


class Projection(LinearMap):
    """Maps embeddings, or pixels, to the space in which the matchers work."""

    supervised: ClassVar[bool] = False
    """Whether it learns who is who, which makes the scores of its training people too good to learn from."""

    def fit(self, values: Tensor, people: Tensor) -> None:
        """Learns from ``values`` (N, d) and a number for each one's person, ``people`` (N,)."""
        raise NotImplementedError
