"""What an image's features and traits say of it, before any comparison."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.bilinear.variation import FARTHEST
from qfr_torch.data.pairs import PairList
from qfr_torch.numerics.familiarity import Familiarity
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.moments import Standardiser, ridge
from qfr_torch.numerics.state import unfitted

_LEAST_SPREAD = 0.01
"""A trait moves about so far from the projection of some people to that of all, which must not make it unfamiliar."""
_FADE = 0.4
"""Familiarity falls to 1/e so many radii beyond the edge, which spares the poorest images of the training kind."""


class Assessor(nn.Module):
    """Standardises an image's description (N, I), and gives its familiarity and its quality."""

    def __init__(self) -> None:
        super().__init__()
        self.standardiser, self.familiarity = Standardiser(), Familiarity()
        self.quality_weights, self.quality_offset = unfitted(), unfitted()

    def fit(self, descriptions: Tensor, genuine: PairList | None, traits: int = 0) -> Tensor:
        """Learns from ``descriptions`` (N, I) and the ``genuine`` pairs of those images; returns their inputs.

        The last columns are so many ``traits``. Without such pairs, all images have one quality.
        """
        self.standardiser.fit(descriptions)
        self.standardiser.gain[descriptions.shape[1] - traits :].clamp_(max=1 / _LEAST_SPREAD)
        self.fit_familiarity(descriptions)
        inputs, _ = self(descriptions)
        if genuine is None:
            self.quality_weights, self.quality_offset = 0 * _powers(inputs[:1]), inputs.new_full((1,), 0.5)
            return inputs
        means = group_means(genuine.scores.repeat_interleave(2)[:, None], genuine.rows.flatten()).means
        powers = _powers(inputs[genuine.rows.unique()])
        self.quality_weights = ridge(powers - powers.mean(0), means - means.mean(), len(means) - 1).T
        self.quality_offset = means.mean() - self.quality_weights @ powers.mean(0)
        return inputs

    def fit_familiarity(self, descriptions: Tensor) -> None:
        """Sets the ellipsoid that holds 99% of ``descriptions``."""
        self.familiarity.fit(self.standardiser(descriptions), _FADE)

    def forward(self, descriptions: Tensor) -> tuple[Tensor, Tensor]:
        """The standardised inputs (N, I), and the familiarity (N, 1): 1 inside the ellipsoid, fading to 0 outside."""
        standard = self.standardiser(descriptions)
        return standard.clamp(-FARTHEST, FARTHEST), self.familiarity(standard)

    def quality(self, inputs: Tensor) -> Tensor:
        """The mean score (N,) to expect of each image's genuine pairs."""
        return F.linear(_powers(inputs), self.quality_weights, self.quality_offset)[:, 0]


def _powers(inputs: Tensor) -> Tensor:
    """Squares let a measure such as yaw or brightness be best in the middle of its range."""
    return torch.cat([inputs, inputs.square() / 2], 1)
