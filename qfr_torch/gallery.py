"""An enrolled gallery."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch

from qfr_torch import checkpoint
from qfr_torch.codes import Codes, join, take
from qfr_torch.errors import InputError, some
from qfr_torch.files import PathLike


@dataclass(frozen=True, eq=False)
class Gallery:
    """Images or templates encoded once by :meth:`Verifier.enrol`, for any number of searches.

    A gallery never changes, so threads may share it: ``gallery + more`` and :meth:`without` return a new one.

    Attributes:
        names, subjects: (G,) text for each entry.
        model: The identity of the model that encoded it, which no other model accepts.
    """

    codes: Codes
    names: np.ndarray
    subjects: np.ndarray | None
    model: str
    prepared: dict[object, tuple[list[Codes], list[Codes]]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Gallery({len(self):,} entries)"

    def __getitem__(self, places: np.ndarray) -> Gallery:
        """A copy of the entries at ``places``."""
        subjects = None if self.subjects is None else self.subjects[places]
        return Gallery(take(self.codes, torch.from_numpy(places)), self.names[places], subjects, self.model)

    def __add__(self, more: Gallery) -> Gallery:
        """This gallery's entries, and then those of ``more``."""
        if more.model != self.model or more.codes.keys() != self.codes.keys():
            raise InputError("only galleries that the same model enrolled in the same way can be joined")
        if (self.subjects is None or more.subjects is None) and (both := np.intersect1d(self.people, more.people)).size:
            raise InputError(f"both galleries have {some(both)}; give the samples subjects, or names of their own")
        named = self.subjects is not None or more.subjects is not None
        subjects = np.concatenate([self.people, more.people]) if named else None
        codes = join([self.codes, {key: code.to(self.codes[key]) for key, code in more.codes.items()}])
        return Gallery(codes, np.concatenate([self.names, more.names]), subjects, self.model)

    @property
    def people(self) -> np.ndarray:
        """Who each entry is: its subject, or else its name."""
        return self.names if self.subjects is None else np.where(self.subjects == "", self.names, self.subjects)

    def without(self, person: str | int) -> Gallery:
        """The gallery less every entry of ``person``, of whom it keeps nothing."""
        kept = np.flatnonzero(self.people != str(person))
        if len(kept) == len(self):
            raise InputError(f"{str(person)!r} is not in the gallery")
        return self[kept]

    def save(self, path: PathLike) -> None:
        """Writes the gallery, which is biometric data, atomically."""
        # Contiguous copies, since a view would carry the whole of the tensor that it was cut from.
        codes = {key: code.cpu().clone(memory_format=torch.contiguous_format) for key, code in self.codes.items()}
        subjects = None if self.subjects is None else self.subjects.tolist()
        content = {"codes": codes, "names": self.names.tolist(), "subjects": subjects, "model": self.model}
        checkpoint.write(path, "gallery", content)

    @staticmethod
    def load(path: PathLike) -> Gallery:
        """Reads what :meth:`save` wrote. The codes are mapped from the file, and read as they are needed."""
        content = checkpoint.read(path, "gallery")
        try:
            subjects = None if content["subjects"] is None else np.array(content["subjects"], dtype=str)
            return Gallery(content["codes"], np.array(content["names"], dtype=str), subjects, content["model"])
        except KeyError as error:
            raise checkpoint.damaged(path, "gallery") from error
