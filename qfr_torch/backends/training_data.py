"""What a back end learns from."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from qfr_torch.data.pairs import PairList


class Images(NamedTuple):
    """The ``embeddings`` (N, d), ``features`` (N, F) and ``people`` (N,) of some images, as a back end gets them."""

    embeddings: Tensor
    features: Tensor
    people: Tensor


@dataclass(frozen=True)
class TrainingData:
    """N images and some pairs of them, scored by matchers that have not been fitted on these people.

    Attributes:
        embeddings: (N, d) after any projection; ``None`` if there are none, or if they lie in no one space.
        features: (N, F), standardised.
        people: (N,) a number for each person.
        pairs: All the trials, or an even sample of each class. Their scores (T, K) are NaN where a matcher has none.
        genuine_share: The share of genuine pairs among all the trials.
        exhaustive: Whether the trials are every unordered pair and the score is the cosine of ``embeddings``.
        listed: Whether the trials are a list, so that no other pair of a probe and a gallery entry is one.
        camera_specific: The numbers of the features that will be 0 for an image from an unfamiliar camera.
        more: The images of further people, who are in no pair, as many at a time as fit in memory.
    """

    embeddings: Tensor | None
    features: Tensor
    people: Tensor
    pairs: PairList
    genuine_share: float
    exhaustive: bool = False
    listed: bool = False
    camera_specific: tuple[int, ...] = ()
    more: Iterable[Images] = ()

    def with_pairs(self, pairs: PairList) -> TrainingData:
        """The same images with other ``pairs``."""
        return replace(self, pairs=pairs)

    def thinned(self, most: int) -> TrainingData:
        """The same images with at most ``most`` pairs of each class."""
        return self.with_pairs(self.pairs.thinned(most))

    def among(self, rows: Tensor) -> TrainingData:
        """The images in the mask ``rows``, and the pairs between them."""
        return replace(
            self,
            embeddings=None if self.embeddings is None else self.embeddings[rows],
            features=self.features[rows],
            people=self.people[rows],
            pairs=self.pairs.among(rows),
        )

    @staticmethod
    def join(parts: Sequence[TrainingData]) -> TrainingData:
        """The data of several front ends together. If there is more than one, their embeddings cannot be mixed."""
        if len(parts) == 1:
            return parts[0]
        starts = accumulate((len(part.people) for part in parts[:-1]), initial=0)
        return TrainingData(
            embeddings=None,
            features=torch.cat([part.features for part in parts]),
            people=torch.cat([part.people for part in parts]),
            pairs=PairList.join([part.pairs.shifted(start) for part, start in zip(parts, starts, strict=True)]),
            genuine_share=sum(part.genuine_share for part in parts) / len(parts),
            camera_specific=parts[0].camera_specific,
        )
