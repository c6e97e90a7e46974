"""What a back end learns from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Evidence:
    """N images and T pairs of them, scored by matchers that have not been fitted on these people.

    Attributes:
        embeddings: (N, d) after any projection; ``None`` if there are none, or if they lie in no one space.
        features: (N, F), standardised.
        people: (N,) a number for each person.
        probes, gallery: (T,) rows of each pair: all the trials, or an even sample of the genuine and of the impostor.
        scores: (T, K), one column a matcher; NaN where it has no score.
        genuine_share: The share of genuine pairs among all the trials.
        exhaustive: Whether the trials are every unordered pair and the score is the cosine of ``embeddings``.
        listed: Whether the trials are a list, so that no other pair of a probe and a gallery entry is one.
    """

    embeddings: Tensor | None
    features: Tensor
    people: Tensor
    probes: Tensor
    gallery: Tensor
    scores: Tensor
    genuine_share: float
    exhaustive: bool = False
    listed: bool = False

    @property
    def genuine(self) -> Tensor:
        """(T,) mask of the genuine pairs."""
        return self.people[self.probes] == self.people[self.gallery]

    @property
    def weights(self) -> Tensor:
        """(T,) weights that sum to one half in each class."""
        genuine = self.genuine
        return torch.where(genuine, 0.5 / genuine.sum().double(), 0.5 / (~genuine).sum().double())

    def pick(self, pairs: Tensor) -> Evidence:
        """Only the ``pairs`` given by a mask or by numbers."""
        return replace(self, probes=self.probes[pairs], gallery=self.gallery[pairs], scores=self.scores[pairs])

    def thinned(self, most: int) -> Evidence:
        """At most ``most`` pairs of each class, evenly spaced."""
        classes = [mask.nonzero()[:, 0] for mask in (self.genuine, ~self.genuine)]
        counts = [min(most, len(pairs)) for pairs in classes]
        return self.pick(
            torch.cat(
                [pairs[torch.arange(n) * len(pairs) // max(n, 1)] for pairs, n in zip(classes, counts, strict=True)]
            )
        )

    def among(self, rows: Tensor) -> Evidence:
        """The images in the mask ``rows``, and the pairs between them."""
        kept, renumbered = self.pick(rows[self.probes] & rows[self.gallery]), rows.cumsum(0) - 1
        return replace(
            kept,
            embeddings=None if self.embeddings is None else self.embeddings[rows],
            features=self.features[rows],
            people=self.people[rows],
            probes=renumbered[kept.probes],
            gallery=renumbered[kept.gallery],
        )

    @staticmethod
    def pool(parts: Sequence[Evidence]) -> Evidence:
        """The evidence of several projections, whose embeddings cannot be mixed."""
        starts = torch.tensor([0] + [len(part.people) for part in parts[:-1]]).cumsum(0)
        return Evidence(
            embeddings=None,
            features=torch.cat([part.features for part in parts]),
            people=torch.cat([part.people for part in parts]),
            probes=torch.cat([part.probes + start for part, start in zip(parts, starts, strict=True)]),
            gallery=torch.cat([part.gallery + start for part, start in zip(parts, starts, strict=True)]),
            scores=torch.cat([part.scores for part in parts]),
            genuine_share=sum(part.genuine_share for part in parts) / len(parts),
        )
