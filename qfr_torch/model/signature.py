"""What a model was trained on, so that other input is refused rather than misread."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError, some
from qfr_torch.data.columns import Columns, is_unit_length
from qfr_torch.data.provenance import Provenance
from qfr_torch.data.recipe import Photos
from qfr_torch.data.retake import common_defects
from qfr_torch.data.samples import Samples
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.quality.units import check_units

_CHECKED_ROWS = 512
"""So many rows, evenly spaced, show a wrong unit or scale."""
_REMEDIES = {
    "embeddings": "give embeddings or photos",
    "features": "add them to the samples, or join them with data.features=",
    "landmarks": "give photos, or samples with landmarks",
    "appearance": "give photos, or samples made by qfr embed",
}


@dataclass(frozen=True)
class Signature:
    """The input of a model.

    A model file holds these fields under their names.

    Attributes:
        shapes: One row's shape in each column that the model reads.
        feature_names, embedder: As in the training samples.
        norms: The least and the greatest norm of the training embeddings, if the model depends on their scale.
        distance, missing: How the black box's scores were read.
        scales: The mean (F,) and the deviation (F,) of the samples' own features.
        sketches: Of each set of images that it has learnt from; see :mod:`qfr_torch.data.sketch`.
        defects: Those that were common among its training photos.
    """

    shapes: dict[str, list[int]] = field(default_factory=dict)
    feature_names: list[str] | None = None
    embedder: str | None = None
    norms: list[float] | None = None
    distance: bool = False
    missing: float | None = None
    scales: list[list[float]] | None = None
    sketches: tuple[list[int], ...] = ()
    defects: tuple[str, ...] = ()

    @staticmethod
    def of(samples: Samples, columns: Iterable[str], scale_matters: bool) -> Signature:
        """The signature of a model that reads ``columns`` of ``samples``."""
        shapes = {name: list(_column(samples, name).shape[1:]) for name in sorted(columns)}
        names = list(samples.feature_names) if samples.feature_names and "features" in shapes else None
        embedded = "embeddings" in shapes
        norms = norm_range(_column(samples, "embeddings")) if embedded and scale_matters else None
        scales = feature_scales(_column(samples, "features")) if "features" in shapes else None
        return Signature(
            shapes,
            names,
            samples.embedder if embedded else None,
            norms,
            scales=scales,
            defects=common_defects(samples.retake),
        )

    @property
    def measures(self) -> list[str]:
        """A name for each of the samples' features that the model reads."""
        return self.feature_names or [f"feature_{place}" for place in range(self.shapes.get("features", [0])[0])]

    def for_photos(self, photos: Photos) -> Photos:
        """``photos``, completed so that they give what the model was trained on."""
        return replace(
            photos, trained_with=self.embedder or "", fallback="sface" if "embeddings" in self.shapes else "none"
        )

    def example(self, count: int, like: Tensor) -> Columns:
        """``count`` rows of the right shapes, which mean nothing."""
        columns = {name: like.new_ones(count, *shape) for name, shape in self.shapes.items()}
        return Columns(like.new_zeros(count, dtype=torch.bool), **columns)

    def require_embedder(self, samples: Samples) -> None:
        """Refuses samples from another embedder."""
        if self.embedder and samples.embedder and samples.embedder != self.embedder:
            Provenance.of(samples.embedder).require_like(Provenance.of(self.embedder))

    def evidence(self, samples: Samples) -> tuple[Tensor, Tensor]:
        """The norms and the features of a few of ``samples``, where those lie, for :meth:`judge`."""
        rows, nothing = slice(None, None, -(-len(samples) // _CHECKED_ROWS) or 1), torch.empty(0)
        norms = nothing if self.norms is None else self._conform(samples, "embeddings", rows).float().norm(dim=1)
        return norms, nothing if self.scales is None else self._conform(samples, "features", rows)

    def judge(self, norms: np.ndarray, features: np.ndarray) -> None:
        """Refuses :meth:`evidence` of a scale or a unit that no photo of the training kind has."""
        if self.norms is not None:
            _check_norms(norms[(norms > 0) & (norms < np.inf)], *self.norms)
        if self.scales is not None:
            check_units(features, self.measures, *np.array(self.scales))

    def read(self, samples: Samples, rows: slice, like: Tensor) -> Columns:
        """The ``rows`` of the columns that the model reads, on the device and in the type of ``like``."""
        columns = {name: self._conform(samples, name, rows).to(like) for name in self.shapes}
        if samples.failures is None:
            return Columns(like.new_zeros(rows.stop - rows.start, dtype=torch.bool), **columns)
        return Columns(torch.from_numpy(samples.failures[rows] != "").to(like.device), **columns)

    def _conform(self, samples: Samples, name: str, rows: slice) -> Tensor:
        values = _column(samples, name)[rows]
        names = samples.feature_names
        if name == "features" and self.feature_names and names and list(names) != self.feature_names:
            if absent := [feature for feature in self.feature_names if feature not in names]:
                raise InputError(f"the model needs the features {some(absent)}, which the samples lack")
            values = values[:, [names.index(feature) for feature in self.feature_names]]
        if list(values.shape[1:]) != self.shapes[name]:
            remedy = (
                "train with options.sources=[measures,norm] to do without" if name == "landmarks" else "train again"
            )
            trained, given = (" × ".join(map(str, shape)) for shape in (self.shapes[name], values.shape[1:]))
            raise InputError(
                f"the model was trained on {name} of dimension {trained}, but these have {given}; {remedy}"
            )
        return values


def _check_norms(norms: np.ndarray, low: float, high: float) -> None:
    if not len(norms):
        return
    units = np.count_nonzero(is_unit_length(norms))
    if is_unit_length(low) and is_unit_length(high):
        if units < len(norms):
            raise InputError("the model was trained on unit-length embeddings, but these are not; normalise them too")
    elif (units == len(norms) >= 8) or (units and not low / 2 < 1 < high * 2):
        raise InputError(
            f"the model was trained on raw embeddings (norms {low:.3g} to {high:.3g}), but these are unit-length; "
            "give them as the matcher made them, or train on normalised ones"
        )
    # The poorest photos of the research data have a sixth of the best ones' norm, and none has more than the best.
    elif 2 * np.count_nonzero((norms < min(low / 2, high / 10)) | (norms > 2.5 * high)) > len(norms):
        raise InputError(
            f"the embeddings have norms of about {np.median(norms):.3g}, and the model was trained on norms from "
            f"{low:.3g} to {high:.3g}; give them on the scale that they had there"
        )


def feature_scales(features: Tensor) -> list[list[float]]:
    """The mean and the deviation of each of ``features`` (N, F). A constant one has none."""
    scale = Standardiser()
    scale.fit(features)
    return [scale.centre.tolist(), scale.gain.reciprocal().nan_to_num(posinf=0).tolist()]


def norm_range(embeddings: Tensor) -> list[float]:
    """The least and the greatest norm."""
    return [float(norm) for norm in embeddings.float().norm(dim=1).aminmax()]


def _column(samples: Samples, name: str) -> Tensor:
    values: Tensor | None = getattr(samples, name)
    if values is None:
        raise InputError(f"this method needs {name}, which the samples lack; {_REMEDIES[name]}")
    return values
