"""The quality features of an image, gathered from their sources and standardised."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from qfr_torch.data.columns import Columns
from qfr_torch.numerics.familiarity import Familiarity
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.numerics.state import unfitted
from qfr_torch.quality.sources import QualitySource

_FARTHEST = 8.0
"""In standard deviations. It keeps one wild value from overflowing a back end."""
_FADE = 0.15
"""In radii. Features mislead as soon as they are unfamiliar, so they are given up quickly."""
SIZE, SHARPNESS, _GRADIENT, _NOISE = "log_eye_distance", "log_sharpness", "log_gradient", "log_noise"
"""This package's own measures that are high in a photo that is only larger, and the three for one that is sharper."""
_CLEARLY_SHARPER, _GRAIN = 2.0, 0.5
"""In standard deviations: how far above the typical sharpness a sharper photo lies, and how much further its noise
may, before it is grainy instead. Set on CFP, and on LFW as sharpened and with noise added."""


class QualityFeatures(nn.Module):
    """Standardised features (N, F), as far as they can be believed. A missing value counts as the training mean.

    An image whose camera-specific features are unlike those of any training image gets the mean in their place. One
    that is only larger or sharper than those is familiar, and counts as if it were not.

    Args:
        sources: Each with its name, in the order of their features.
        squares: Whether each feature's square follows, so that a head turned either way can count as bad.
        measures: The names of the samples' own features.

    Attributes:
        camera_specific: (F,) 1 for a feature whose meaning changes with the camera, and otherwise 0.
        replaced, typical: (F,) 1 for those that an unfamiliar image loses, and what it gets in their place.
        limits: (2, F) the least and the greatest value that a back end gets; see ``training/feature_limits.py``.
    """

    def __init__(
        self, sources: Sequence[tuple[str, QualitySource]], squares: bool = False, measures: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.measures = list(measures) if "measures" in dict(sources) and {SIZE, SHARPNESS} & set(measures) else []
        self.sources = nn.ModuleList(source for _, source in sources)
        self.source_names, self.squares = [name for name, _ in sources], squares
        self.standardiser, self.familiarity = Standardiser(), Familiarity()
        self.camera_specific, self.replaced, self.typical, self.limits = (unfitted() for _ in range(4))

    @property
    def camera_specific_numbers(self) -> tuple[int, ...]:
        """The numbers of those features, and of any squares of them."""
        return tuple(self.camera_specific.repeat(1 + self.squares).nonzero()[:, 0].tolist())

    def fit(self, columns: Columns) -> None:
        """Learns from the training images' ``columns``, with their embeddings projected."""
        if not self.sources:
            return
        for source in self._sources:
            values = getattr(columns, source.column)
            whole = values.flatten(1).isfinite().all(1)
            source.fit(values if whole.all() else values[whole])
        parts = self._by_source(columns)
        self.standardiser.fit(torch.cat(parts, 1))
        flags = [
            part.new_full(part.shape[1:], each.camera_specific) for each, part in zip(self._sources, parts, strict=True)
        ]
        self.camera_specific, self.replaced = torch.cat(flags), torch.cat(flags)
        self.limits = self.camera_specific.new_tensor([[-_FARTHEST], [_FARTHEST]]).repeat(1, len(self.camera_specific))
        self.fit_familiarity(columns)

    def fit_familiarity(self, columns: Columns) -> None:
        """Takes images like those of ``columns`` as familiar from now on."""
        standard = self.standardised(columns)
        self.familiarity.fit(standard * self.camera_specific, _FADE)
        self.typical = standard.mean(0)

    def standardised(self, columns: Columns) -> Tensor:
        """The features (N, F) of ``columns`` in the training images' deviations, before any doubt or limit."""
        if not self.sources:
            return self.limits.new_zeros(columns.failed.shape[0], 0)
        return self._standardised(self._by_source(columns))

    def forward(self, columns: Columns) -> tuple[Tensor, Tensor, Tensor]:
        """The features (N, F) of N images, their familiarity (N,), and their :meth:`standardised` values.

        The embeddings in ``columns`` are projected. Without any feature, the familiarity is NaN.
        """
        if not self.sources:
            standard = self.standardised(columns)
            return standard, standard.new_full(columns.failed.shape, torch.nan), standard
        standard = believed = self._standardised(parts := self._by_source(columns))
        if self.measures:
            first = sum(part.shape[1] for part in parts[: self.source_names.index("measures")])
            no_better = self._as_if_no_better(standard, first)
            both = self.familiarity(torch.stack([standard, no_better]) * self.camera_specific)
            believed, trust = standard.where(both[0] >= both[1], no_better), both.amax(0)
        else:
            trust = self.familiarity(standard * self.camera_specific)
        features = believed.clamp(-_FARTHEST, _FARTHEST).lerp(self.typical, (1 - trust) * self.replaced)
        features = features.clamp(self.limits[0], self.limits[1])
        return torch.cat([features, features.square() / 2], 1) if self.squares else features, trust[:, 0], standard

    def are_new(self, standard: Tensor) -> Tensor:
        """Which (N,) :meth:`standardised` features (N, F) are unlike training's, even if only for the better."""
        return self.familiarity(standard * self.camera_specific)[:, 0] < 1

    def names(self, example: Columns, measures: Sequence[str]) -> list[str]:
        """A name for each feature but the squares, given an ``example`` of the input and the samples' own names."""
        names: list[str] = []
        for name, source, part in zip(self.source_names, self._sources, self._by_source(example), strict=True):
            names += source.names(measures) or [f"{name}_{number}" for number in range(part.shape[1])]
        return names

    @property
    def _sources(self) -> list[QualitySource]:
        return cast(list[QualitySource], list(self.sources))

    def _standardised(self, parts: list[Tensor]) -> Tensor:
        return self.standardiser(torch.cat(parts, 1)).nan_to_num(0).clamp(-1e6, 1e6)

    def _as_if_no_better(self, standard: Tensor, first: int) -> Tensor:
        """The features (N, F) if no photo were larger or clearly sharper than is typical.

        The samples' own measures start in the column ``first``.
        """
        columns, above = torch.arange(standard.shape[1], device=standard.device), (standard - self.typical).clamp_min(0)
        places = {name: first + place for place, name in enumerate(self.measures)}
        if SIZE in places:
            standard = standard - above * (columns == places[SIZE])
        if SHARPNESS in places:
            sharper = above[:, places[SHARPNESS], None]
            noise = above[:, places.get(_NOISE, places[SHARPNESS]), None]
            sharper = sharper * (sharper > _CLEARLY_SHARPER) * (noise < sharper + _GRAIN)
            rising = sum(columns == places[name] for name in (SHARPNESS, _GRADIENT, _NOISE) if name in places)
            standard = standard - torch.minimum(above, sharper) * rising
        return standard

    def _by_source(self, columns: Columns) -> list[Tensor]:
        return [source(getattr(columns, source.column)) for source in self._sources]
