"""An enrolled gallery."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import torch

from qfr_torch.base.errors import InputError, some
from qfr_torch.base.files import PathLike
from qfr_torch.base.processes import Processes
from qfr_torch.data.samples import NUMERIC, TEXT, Samples
from qfr_torch.data.templates import first_appearance, template_rows
from qfr_torch.model import storage
from qfr_torch.model.encoded import Encoded, PreparedGallery


@dataclass(frozen=True, eq=False)
class Gallery:
    """Images or templates encoded once by :meth:`Verifier.enrol`, for any number of searches.

    A gallery never changes, so threads may share it: ``gallery + more`` and :meth:`without` return a new one. It
    shares no memory with the samples or the file that it came from.

    Attributes:
        names, subjects: (G,) text for each entry.
        model: The identity of the model that encoded it, which no other model accepts.
        retake: (G,) as in the samples. A template has the defects that it takes from its photos.
        images: The samples that its templates were pooled from, if it keeps them so that a template can grow.
        prepared: The entries as they were last made ready to compare, for each device and type.
        rounded, watch_lists: Likewise, their vectors in half precision, and what they show of strangers' scores.
    """

    encoded: Encoded
    names: np.ndarray
    subjects: np.ndarray | None
    model: str = ""
    retake: np.ndarray | None = None
    images: Samples | None = None
    prepared: dict[object, PreparedGallery] = field(default_factory=dict, repr=False)
    rounded: dict[object, list[torch.Tensor]] = field(default_factory=dict, repr=False)
    watch_lists: dict[object, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.names)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"prepared": {}, "rounded": {}, "watch_lists": {}}

    def __repr__(self) -> str:
        return f"Gallery({len(self):,} entries)"

    def __getitem__(self, places: np.ndarray) -> Gallery:
        """A copy of the entries at ``places``, without any ``images``."""
        subjects, retake = (None if text is None else text[places] for text in (self.subjects, self.retake))
        return Gallery(self.encoded[torch.from_numpy(places)], self.names[places], subjects, self.model, retake)

    def __add__(self, more: Gallery) -> Gallery:
        """This gallery's entries, and then those of ``more``."""
        if more.model != self.model or (more.encoded.threshold_images is None) != (
            self.encoded.threshold_images is None
        ):
            raise InputError("only galleries that the same model enrolled in the same way can be joined")
        if (self.subjects is None or more.subjects is None) and (both := np.intersect1d(self.people, more.people)).size:
            raise InputError(f"both galleries have {some(both)}; give the samples subjects, or names of their own")
        named = self.subjects is not None or more.subjects is not None
        subjects = np.concatenate([self.people, more.people]) if named else None
        encoded = Encoded.join([self.encoded, more.encoded])
        retake = np.concatenate(
            [np.full(len(each), "") if each.retake is None else each.retake for each in (self, more)]
        )
        kept = [each.images for each in (self, more) if each.images is not None]
        images = Samples.concatenate(kept) if kept else None
        return Gallery(encoded, np.concatenate([self.names, more.names]), subjects, self.model, retake, images)

    @property
    def people(self) -> np.ndarray:
        """Who each entry is: its subject, or else its name."""
        return people_of(self)

    def require_model(self, identity: str) -> None:
        """Refuses to be used by any model but the one with this ``identity``, or with no entry."""
        if self.model != identity:
            raise InputError("this gallery was enrolled by another model; enrol its samples again")
        if not len(self):
            raise InputError("the gallery is empty")

    def without(self, person: str | int) -> Gallery:
        """The gallery less every entry of ``person``, of whom it keeps nothing."""
        if str(person) not in self.people:
            raise InputError(f"{str(person)!r} is not in the gallery")
        return self.without_all([str(person)])

    def without_all(self, people: Sequence[str] | np.ndarray) -> Gallery:
        """The gallery less any of ``people`` that it has."""
        images = self.images and self.images[~np.isin(self.images.column("subjects"), people)]
        return replace(self[np.flatnonzero(~np.isin(self.people, people))], images=images or None)

    def save(self, path: PathLike) -> None:
        """Writes the gallery, which is biometric data, atomically."""
        # Contiguous copies, since a view would carry the whole of the tensor that it was cut from.
        encoded = self.encoded.map(lambda values: values.cpu().clone(memory_format=torch.contiguous_format))
        content = {
            "codes": encoded.codes,
            "failed": encoded.failed,
            "trust": encoded.trust,
            "description": encoded.description,
            "embeddings": encoded.embeddings,
            "threshold_images": encoded.threshold_images,
            "names": self.names.tolist(),
            "subjects": None if self.subjects is None else self.subjects.tolist(),
            "model": self.model,
            "retake": None if self.retake is None else self.retake.tolist(),
            "images": self.images and _stored(self.images),
        }
        storage.write(path, "gallery", content)

    @staticmethod
    def load(path: PathLike) -> Gallery:
        """Reads what :meth:`save` wrote, in this or any earlier version."""
        with storage.reading(path, "gallery") as content:
            keys = "codes", "failed", "trust", "description", "embeddings", "threshold_images"
            encoded = Encoded(*(content[key] for key in keys))
            subjects, retake = (
                None if content[key] is None else np.array(content[key], dtype=str) for key in ("subjects", "retake")
            )
            images = content["images"] and Samples(**content["images"])
            return Gallery(encoded, np.array(content["names"], dtype=str), subjects, content["model"], retake, images)


def _stored(images: Samples) -> dict[str, Any]:
    """The arguments of :class:`Samples`, as tensors of their own and plain text."""
    numbers = {name: values.cpu().clone() for name in NUMERIC if (values := getattr(images, name)) is not None}
    text = {name: values.tolist() for name in TEXT if (values := getattr(images, name)) is not None}
    return numbers | text | {"feature_names": images.feature_names, "embedder": images.embedder}


AnySide = TypeVar("AnySide", Samples, Gallery, Samples | Gallery)


def entries_of(side: Samples | Gallery) -> Samples | Gallery:
    """One row, with its name and any subject, for each thing that is scored: each template, or else each image."""
    return template_rows(side) if isinstance(side, Samples) else side


def people_of(side: Samples | Gallery) -> np.ndarray:
    """Who each entry of ``side`` is: its subject, or else its name."""
    rows = entries_of(side)
    return rows.names if rows.subjects is None else np.where(rows.subjects == "", rows.names, rows.subjects)


def entries_at(side: AnySide, places: np.ndarray) -> AnySide:
    """The entries of ``side`` at the ascending ``places``; for templates, all their images."""
    if isinstance(side, Samples) and side.templates is not None:
        return side[np.isin(first_appearance(side.templates)[1], places)]
    return side[places]


def share_of(side: AnySide, processes: Processes) -> tuple[AnySide, int]:
    """This process's entries of ``side``, and the place of the first."""
    if processes.count == 1:
        return side, 0
    rows = processes.share(len(entries_of(side)))
    if isinstance(side, Samples) and side.templates is None:
        return side[rows], rows.start  # A slice of a mapped file reads nothing.
    return entries_at(side, np.arange(rows.start, rows.stop)), rows.start
