"""Images as a table: one row an image, every column optional."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError, some, unknown
from qfr_torch.base.files import PathLike, atomic

NUMERIC = {
    "embeddings": ("N", "d"),
    "features": ("N", "F"),
    "landmarks": ("N", "L", "2"),
    "appearance": ("N", "H", "W"),
    "perturbed": ("N", "24", "d"),
}
TEXT = ("subjects", "names", "folds", "groups", "roles", "templates", "media", "failures", "retake")
NO_EMBEDDING = "the embedding is NaN, infinite or all zero"
_PLACEHOLDERS = ("-1", "-1.0", "?", "unknown", "Unknown", "UNKNOWN", "unlabeled", "unlabelled")
_FIRST_ACCENT = 0x300
CHOICES = {"groups": ("world", "g1", "g2"), "roles": ("train", "enrol", "probe")}


class Samples:
    """What is known of each of N images. Columns may be tensors, arrays or lists, and are not copied needlessly.

    Attributes:
        embeddings: (N, d), of any float type and not normalised.
        features: (N, F) quality measures, named by ``feature_names``. NaN is a missing value.
        landmarks: (N, L, 2), in pixels.
        appearance: (N, H, W) grey faces, warped from the eyes and chin.
        perturbed: (N, 24, d), the embeddings under perturbed eye positions.
        subjects, folds, groups, roles, templates, media: (N,) text. Integers become text, and ``None`` or NaN is blank.
        failures: (N,) text: why no face was acquired, or empty.
        retake: (N,) text: what is wrong with a photo that has a face, or empty.
        embedder: What made the embeddings.
        extra: Any other (N,) columns, for reports by group.
    """

    embeddings: Tensor | None
    features: Tensor | None
    landmarks: Tensor | None
    appearance: Tensor | None
    perturbed: Tensor | None
    subjects: np.ndarray | None
    folds: np.ndarray | None
    groups: np.ndarray | None
    roles: np.ndarray | None
    templates: np.ndarray | None
    media: np.ndarray | None
    failures: np.ndarray | None
    retake: np.ndarray | None

    def __init__(
        self,
        embeddings: Any = None,
        *,
        feature_names: Sequence[str] | np.ndarray | None = None,
        embedder: str | None = None,
        extra: Mapping[str, Any] | None = None,
        **columns: Any,
    ) -> None:
        if invalid := columns.keys() - {*NUMERIC, *TEXT}:
            raise unknown("column", min(invalid), [*NUMERIC, *TEXT, "feature_names", "embedder", "extra"])
        columns["embeddings"] = embeddings
        self._columns: dict[str, Any] = {
            name: _numbers(name, values) if name in NUMERIC else _text(name, values)
            for name, values in columns.items()
            if values is not None
        }
        self.extra = {name: np.asarray(values) for name, values in (extra or {}).items()}
        self.feature_names = None if feature_names is None else tuple(map(str, feature_names))
        self.embedder = embedder
        self._check()
        if self.templates is not None and (alone := self.templates == "").any():
            # An image without a template is its own, not one of a template of strangers.
            self._columns["templates"] = np.where(alone, np.char.add("image ", self.names), self.templates)

    def __getattr__(self, name: str) -> Any:
        if name in NUMERIC or name in TEXT:
            return self._columns.get(name)
        raise AttributeError(f"Samples has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in NUMERIC or name in TEXT:
            raise AttributeError(f"a column is set by samples.replace({name}=...), which checks it")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(next(iter((self._columns or self.extra).values())))

    def __repr__(self) -> str:
        return f"Samples({len(self):,} rows: {', '.join([*self._columns, *self.extra])})"

    def __getitem__(self, rows: Any) -> Samples:
        """The rows picked by a number, a slice, a mask or a list of numbers. They keep their names."""
        rows = rows.cpu().numpy() if isinstance(rows, Tensor) else rows
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows)
        elif (rows.step or 1) < 0:
            rows = np.arange(*rows.indices(len(self)))
        picked = copy(self)
        picked._columns = {name: values[rows] for name, values in self._columns.items()}
        picked.extra = {name: values[rows] for name, values in self.extra.items()}
        if "names" not in self._columns:
            numbers = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.arange(len(self))[rows]
            picked._columns["names"] = numbers
        return picked

    @property
    def names(self) -> np.ndarray:
        """(N,) text; by default the row numbers, which are spelt out only when asked for."""
        names = self._columns.get("names")
        return (np.arange(len(self)) if names is None else names).astype(str, copy=False)

    @property
    def has_names(self) -> bool:
        """Whether the rows have names other than their numbers."""
        return "names" in self._columns and self._columns["names"].dtype.kind == "U"

    @property
    def are_pixels(self) -> bool:
        """Whether the embeddings are registered pixels, whose cosine says little until they are projected."""
        return (self.embedder or "").startswith("pixels")

    @property
    def failed(self) -> Tensor:
        """(N,) mask of failures to acquire: no face, or an embedding that is NaN, infinite or all zero."""
        failed = torch.zeros(len(self), dtype=torch.bool)
        if self.failures is not None:
            failed |= torch.from_numpy(self.failures != "")
        if self.embeddings is not None:
            peak = torch.maximum(self.embeddings.amax(1), -self.embeddings.amin(1))
            failed |= ~((peak > 0) & (peak < torch.inf)).cpu()
        return failed

    @property
    def why_failed(self) -> np.ndarray:
        """(N,) the reason to give for each row, if it has :attr:`failed`."""
        given = np.full(len(self), "") if self.failures is None else self.failures
        return np.where(given == "", NO_EMBEDDING, given)

    @property
    def has_sides(self) -> bool:
        """Whether ``roles`` names both enrolment images and probes."""
        return self.roles is not None and bool(np.isin(["enrol", "probe"], self.roles).all())

    def replace(self, **columns: Any) -> Samples:
        """The same table with some columns set, or dropped by ``None``."""
        feature_names = None if columns.get("features", self.features) is None else self.feature_names
        about = {"feature_names": feature_names, "embedder": self.embedder, "extra": self.extra}
        return Samples(**{**self._columns, **about, **columns})

    def column(self, name: str) -> np.ndarray:
        """One value a row, by name: a text column, an extra one or a feature."""
        columns = {**{key: self._columns[key] for key in TEXT if key in self._columns}, **self.extra}
        if self.features is not None:
            columns = (
                dict(zip(self.feature_names or (), self.features.double().cpu().numpy().T, strict=False)) | columns
            )
        if name not in columns:
            raise unknown("column", name, columns)
        return columns[name]

    def numbered(self, column: str = "subjects") -> Tensor:
        """A number (N,) for each row's value of a text column, in their sorted order. Refuses a row without one."""
        values = self.column(column)
        if (blank := values == "").any():
            raise InputError(f"{column} has no value for {some(self.names[blank])}; fill it in, or leave those out")
        return torch.from_numpy(np.unique(values, return_inverse=True)[1])

    def with_perturbations(self) -> Samples:
        """Each row followed by its perturbed copies, which share its medium and so count once in a template."""
        if self.perturbed is None or self.embeddings is None:
            return self
        plain = self.replace(perturbed=None, embeddings=None, media=self.names if self.media is None else self.media)
        stacked = torch.cat([self.embeddings[:, None], self.perturbed.to(self.embeddings)], dim=1)
        return plain[np.arange(len(self)).repeat(stacked.shape[1])].replace(embeddings=stacked.flatten(0, 1))

    def with_features(self, features: Tensor, names: Sequence[str] | None) -> Samples:
        """The table with ``features`` (N, F) after its own, which they replace where the ``names`` are the same."""
        own = torch.empty(len(self), 0) if self.features is None else self.features
        own_names = self.feature_names or [str(column) for column in range(own.shape[1])]
        names = names or [str(column) for column in range(features.shape[1])]
        kept = [column for column, name in enumerate(own_names) if name not in names]
        return self.replace(
            features=torch.cat([own[:, kept].float(), features.float()], dim=1),
            feature_names=[*(own_names[column] for column in kept), *names],
        )

    @staticmethod
    def concatenate(tables: Sequence[Samples]) -> Samples:
        """The rows of ``tables`` one after another, with the columns that all of them have.

        Features are matched by name. Tables with different features, or from different embedders, are refused.
        """
        if not tables:
            raise InputError("there are no samples to concatenate")
        if any(table.retake is not None for table in tables):
            # Dropping the column would let two photos match by a defect that they share.
            tables = [each.replace(retake=[""] * len(each)) if each.retake is None else each for each in tables]
        shared = [name for name in tables[0]._columns if all(name in table._columns for table in tables)]
        embedders = list(dict.fromkeys(table.embedder for table in tables if table.embedder))
        if len(embedders) > 1 and ("embeddings" in shared or "appearance" in shared):
            raise InputError(
                f"embeddings from {some(embedders)} cannot be compared; embed all the photos again, in one way"
            )
        names = next((table.feature_names for table in tables if table.feature_names and "features" in shared), None)
        tables = [table._with_feature_order(names) for table in tables]
        columns: dict[str, Any] = {}
        for name in shared:
            parts = [getattr(table, name) for table in tables]
            if len(shapes := {" × ".join(map(str, part.shape[1:])) for part in parts}) > 1:
                raise InputError(f"{name} of the dimensions {some(sorted(shapes))} cannot be concatenated")
            columns[name] = (torch.cat if name in NUMERIC else np.concatenate)(parts)
        extra = {
            name: np.concatenate([table.extra[name] for table in tables])
            for name in tables[0].extra
            if all(name in table.extra for table in tables)
        }
        return Samples(**columns, feature_names=names, embedder=next(iter(embedders), None), extra=extra)

    @staticmethod
    def load(path: PathLike, **options: Any) -> Samples:
        """Reads arrays, a table or photos; see :func:`qfr_torch.io.samples.read_samples`."""
        from qfr_torch.io.samples import read_samples

        return read_samples(path, **options)

    def save(self, path: PathLike) -> None:
        """Writes an ``.npz`` that :meth:`load` reads back."""
        about = {"feature_names": self.feature_names, "embedder": self.embedder}
        arrays: dict[str, Any] = {name: value for name, value in about.items() if value is not None}
        for name, values in (self.extra | self._columns).items():
            arrays[name] = values.cpu().numpy() if isinstance(values, Tensor) else values
            if arrays[name].dtype == object:
                arrays[name] = values.astype(str)
        with atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    def _with_feature_order(self, names: tuple[str, ...] | None) -> Samples:
        if names is None or self.features is None or self.feature_names in (None, names):
            return self
        own = self.feature_names or ()
        if unshared := sorted(set(own) ^ set(names)):
            raise InputError(f"only some of the samples have the features {some(unshared)}; add them, or drop them")
        return self.replace(features=self.features[:, [own.index(name) for name in names]], feature_names=names)

    def _check(self) -> None:
        lengths = {name: len(values) for name, values in (self._columns | self.extra).items()}
        if not lengths:
            raise InputError("samples need at least one column, such as embeddings")
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise InputError(f"every column needs one row an image, but {found}")
        width = 0 if self.features is None else self.features.shape[1]
        if self.feature_names is not None and not len(set(self.feature_names)) == len(self.feature_names) == width:
            raise InputError(f"{width} features need {width} distinct feature_names, not {some(self.feature_names)}")
        for name, choices in CHOICES.items():
            if name in self._columns and (invalid := np.setdiff1d(self._columns[name], choices)).size:
                raise unknown(f"value in {name}:", invalid[0], choices)


def without_placeholders(samples: Samples) -> Samples:
    """``samples`` with a blank for each subject that only says that there is none, such as ``-1`` or ``unknown``."""
    if samples.subjects is None or not (nobody := np.isin(samples.subjects, _PLACEHOLDERS)).any():
        return samples
    warnings.warn(f"the subject {some(np.unique(samples.subjects[nobody]))} is taken for no label", stacklevel=1)
    return samples.replace(subjects=np.where(nobody, "", samples.subjects))


def _numbers(name: str, values: Any) -> Tensor:
    try:
        if not isinstance(values, Tensor):
            array = np.asarray(values)
            # torch takes neither read-only memory nor negative strides nor a foreign byte order.
            values = np.require(array, array.dtype.newbyteorder("="), ["C", "W"])
        tensor = torch.as_tensor(values).detach()
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers") from error
    shape = NUMERIC[name]
    if name == "features" and tensor.ndim == 1:
        tensor = tensor[:, None]
    misshapen = tensor.ndim != len(shape) or (name == "landmarks" and tensor.shape[-1] != 2)
    if misshapen or tensor.is_complex() or (name != "features" and 0 in tensor.shape[1:]):
        raise InputError(f"{name} must be real and of shape {' × '.join(shape)}, not {tuple(tensor.shape)}")
    return tensor if tensor.dtype in (torch.float16, torch.float32, torch.float64) else tensor.float()


def _text(name: str, values: Any) -> np.ndarray:
    array = values.cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{name} must have one value a row, not the shape {array.shape}")
    if array.dtype.kind in "fO":
        array = np.array(["" if value is None or value != value else str(value) for value in array.tolist()], dtype=str)
    elif array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "replace")
    text = array.astype(str, copy=False)
    return composed(text) if name in ("subjects", "templates", "media", "folds") else text


def composed(text: np.ndarray) -> np.ndarray:
    """``text`` (N,) in one Unicode form. macOS stores an accent apart from its letter, and tables the two as one."""
    if not text.nbytes or np.ascontiguousarray(text).view(np.uint32).max() < _FIRST_ACCENT:
        return text
    distinct, places = np.unique(text, return_inverse=True)
    return np.array([unicodedata.normalize("NFC", each) for each in distinct.tolist()])[places]
