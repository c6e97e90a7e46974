"""The forms that images take on their way to a score: encoded, then prepared, then paired in tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qfr_torch.numerics.blocks import allocate, take_rows, to_host
from qfr_torch.numerics.codes import Codes, Pairs, take
from qfr_torch.numerics.product import LARGEST_UNSCALED


class Outline(NamedTuple):
    """Whether some images may hold ``failures``, and whether their vectors are ``small`` enough to split unscaled."""

    failures: bool
    small: bool


@dataclass(frozen=True)
class Encoded:
    """N images or templates, each as far as it can be computed alone. This is what a gallery stores.

    Attributes:
        codes: The back end's.
        failed: (N,) mask of the failures to acquire.
        trust, description: (N,) and (N, I), as in an ``Assessment``: of the features, and then of any traits. The
            trust is NaN where there is no telling.
        embeddings: (N, d) after any projection, if a matcher will need them.
        threshold_images: (N, H, d) the images that set each template's client threshold; NaN where it has none.
        outline: What the host knows of them, if it has looked.
    """

    codes: Codes
    failed: Tensor
    trust: Tensor
    description: Tensor | None = None
    embeddings: Tensor | None = None
    threshold_images: Tensor | None = None
    outline: Outline | None = None

    def __len__(self) -> int:
        return len(self.failed)

    def __getitem__(self, rows: slice | Tensor) -> Encoded:
        return replace(self.map(lambda values: take_rows(values, rows)), outline=self.outline)

    def map(self, change: Callable[..., Tensor], *others: Encoded) -> Encoded:
        """Calls ``change`` on each tensor, together with the same tensor of any ``others``."""
        everyone = self, *others

        def optional(tensors: list[Tensor | None]) -> Tensor | None:
            return None if any(tensor is None for tensor in tensors) else change(*tensors)

        return Encoded(
            {key: change(*(each.codes[key] for each in everyone)) for key in self.codes},
            change(*(each.failed for each in everyone)),
            change(*(each.trust for each in everyone)),
            optional([each.description for each in everyone]),
            optional([each.embeddings for each in everyone]),
            optional([each.threshold_images for each in everyone]),
        )

    def to(self, like: Tensor) -> Encoded:
        """The same on the device of ``like``, with its numbers in that type."""
        moved = self.map(lambda values: values.to(like if values.is_floating_point() else like.device))
        return replace(moved, outline=self.outline)

    def outlined(self, *more: Tensor) -> tuple[Encoded, list[np.ndarray]]:
        """The same with an ``outline``, and ``more`` small tensors on the host, all for one wait."""
        vectors = self.codes.get("vector", self.trust[:0])
        peak = (
            torch.linalg.vector_norm(vectors, torch.inf) if vectors.numel() and not vectors.is_cpu else torch.zeros(())
        )
        failures, largest, *fetched = to_host(self.failed.any(), peak, *more)
        return replace(self, outline=Outline(bool(failures), bool(largest <= LARGEST_UNSCALED))), fetched

    @staticmethod
    def join(parts: Sequence[Encoded]) -> Encoded:
        """The rows of ``parts`` one after another, on the device and in the type of the first."""
        return parts[0].map(lambda *tensors: torch.cat([tensor.to(tensors[0]) for tensor in tensors]), *parts[1:])

    @staticmethod
    def collect(parts: Iterable[Encoded], count: int) -> Encoded:
        """``parts``, which have ``count`` rows in all, joined without ever holding more than one of them."""
        whole, start = None, 0
        for part in parts:
            if len(part) == count:
                return part
            if whole is None:
                whole = part.map(lambda values: allocate((count, *values.shape[1:]), values))
            whole[start : start + len(part)].map(Tensor.copy_, part)
            start += len(part)
        assert whole is not None
        return whole


@dataclass(frozen=True)
class Prepared:
    """One side of a job, ready to compare. A matcher's codes may depend on the whole of the gallery.

    Attributes:
        backend, matchers: Each stage's codes.
        failed: (N,) mask of the failures to acquire; ``None`` if there is none, which spares each tile a pass.
        thresholds: For each matcher, each gallery entry's client threshold (N,), if the method has those.
    """

    backend: Codes
    matchers: list[Codes]
    failed: Tensor | None
    thresholds: list[Tensor] = field(default_factory=list)

    def __getitem__(self, rows: slice | Tensor) -> Prepared:
        return Prepared(
            take(self.backend, rows),
            [take(codes, rows) for codes in self.matchers],
            None if self.failed is None else take_rows(self.failed, rows),
            [take_rows(thresholds, rows) for thresholds in self.thresholds],
        )

    @property
    def width(self) -> int:
        """How many numbers the widest code has for each row."""
        return max(
            (code.shape[1:].numel() for codes in (self.backend, *self.matchers) for code in codes.values()), default=1
        )


class PreparedGallery(NamedTuple):
    """A gallery's ``entries``, and each matcher's codes that are ``shared`` by all of them; maybe ``split`` for a
    GPU."""

    entries: Prepared
    shared: list[Codes]
    split: bool = False


@dataclass(frozen=True)
class Tile:
    """Pairs that are ready to compare, and where they lie in a job of ``job`` pairs.

    If ``crossed``, the probes ``rows`` meet the entries ``columns``; otherwise both are the same span of a list.
    """

    rows: slice
    columns: slice
    probes: Prepared
    gallery: Prepared
    crossed: bool
    job: int = 0

    def pairs(self, matcher: int | None = None) -> Pairs:
        """The pairs as the back end sees them, or as the ``matcher`` with this number does."""
        if matcher is None:
            return Pairs(self.probes.backend, self.gallery.backend, self.crossed, self.job)
        return Pairs(self.probes.matchers[matcher], self.gallery.matchers[matcher], self.crossed, self.job)
