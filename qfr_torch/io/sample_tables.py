"""Samples as a table: one row an image, with its embedding, its quality features or its photo's path."""

import re
import warnings
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, some
from qfr_torch.base.files import is_file
from qfr_torch.data.names import find
from qfr_torch.data.samples import Samples
from qfr_torch.io.arrays import read_array
from qfr_torch.io.cells import Cells
from qfr_torch.io.columns import Column, Kind, is_number
from qfr_torch.io.embedding_columns import take_embedding
from qfr_torch.io.folders import photo_names, with_people
from qfr_torch.io.ijb import is_landmark_list, is_template_list, read_landmark_list
from qfr_torch.io.keyed_arrays import SAMPLE_ROLES, checked
from qfr_torch.io.measure_columns import (
    TEXT_ROLES,
    TITLES,
    feature_name,
    measure_columns,
    plain_numbers,
    remark_on_dropped,
)
from qfr_torch.io.roles import Choices, Roles
from qfr_torch.io.subjects import guess_subject, with_people_in_names
from qfr_torch.io.table_files import open_table
from qfr_torch.io.tables import Table

_FEATURE = re.compile(r"features?(_.+)?")


def open_image_table(path: Path) -> Table:
    """A table with one row an image. Names may hold blanks, so those part cells only before numbers or after files."""
    keywords = "name", "subject", "path", "filename", "embedding_0"
    table = open_table(path, keywords, "\t;,")
    if len(table.header) == 1 and table.keys[0] not in TITLES:
        rows = [cells for row in table.head or [table.header] if len(cells := row[0].split()) > 1]
        if 2 * sum(is_number(cells[-1]) or "." in cells[0][1:-1] for cells in rows) > len(table.head):
            return open_table(path, keywords, "\t ")
    return table


def read_sample_table(path: Path, choices: Choices | None = None) -> Samples:
    """Reads a table of samples. If it lists photos, ``extra["path"]`` leads to them from the working folder."""
    table = open_image_table(path)
    if is_landmark_list(table):
        return read_landmark_list(table)
    samples = _Reader(table, choices, labels=False).samples()
    if samples.embeddings is not None or "path" not in samples.extra:
        return samples
    files = [PurePosixPath(file.replace("\\", "/")) for file in samples.extra["path"].tolist()]
    listing = samples.replace(extra=samples.extra | {"path": [str(path.parent / file) for file in files]})
    if not samples.has_names:
        listing = listing.replace(names=photo_names(files))
    return with_people(listing, files) if listing.subjects is None else listing


def join_labels(samples: Samples, path: Path, choices: Choices | None = None, partly: bool = False) -> Samples:
    """``samples`` with the columns of the table in ``path``: by name if both have the same names, else row for row.

    If they may be only ``partly`` labelled, a table that names some of them gives just those their subjects.
    """
    if path.suffix.lower() == ".npy":
        labels = checked(path, subjects=read_array(path).squeeze())
    else:
        labels = _Reader(open_image_table(path), choices, labels=True).samples(samples)
    in_order = len(labels) == len(samples) and len(np.unique(samples.names if samples.has_names else [])) < len(samples)
    if samples.has_names and labels.has_names and not in_order:
        rows = find(samples.names, labels.names, str(path))
        if partly and rows.max() >= 0 and labels.subjects is not None:
            if len(lost := np.setdiff1d(np.flatnonzero(labels.subjects != ""), rows)):
                warnings.warn(f"{path} names {some(labels.names[lost])}, which the images lack", stacklevel=1)
            given = np.where(rows < 0, "", labels.subjects[rows])
            return samples.replace(
                subjects=given if samples.subjects is None else np.where(given == "", samples.subjects, given)
            )
        if rows.min() >= 0:
            labels = labels[rows].replace(names=samples.names)
        elif samples.embeddings is None or rows.max() >= 0:
            raise InputError(f"{path} has no row for {some(samples.names[rows < 0], 3)}; add one for each image")
    if len(labels) != len(samples):
        raise InputError(
            f"{path} has {len(labels):,} rows for {len(samples):,} embeddings; give one row each, in their order"
        )
    columns = {
        name: values for name in (*TEXT_ROLES.values(), "features") if (values := getattr(labels, name)) is not None
    }
    columns |= {"names": labels.names if labels.has_names else samples.names if samples.has_names else None}
    if labels.features is not None:
        columns["feature_names"] = labels.feature_names
    return samples.replace(**columns, extra=labels.extra | samples.extra)


class _Reader:
    """Reads ``table`` as samples, or only as the ``labels`` of samples that are held elsewhere.

    Attributes:
        embedding, features: Their columns.
        documented: Whether a title says which column is the name, the subject or the path.
        foreign: Whether neither those nor the embedding have our titles, so that all must be told from the content.
    """

    def __init__(self, table: Table, choices: Choices | None, labels: bool) -> None:
        self.table, self.labels = table, labels
        self.header = bool(TITLES & set(table.keys)) or table.keys[0].startswith("embedding") or table.has_header
        own = {role: choice for role, choice in (choices or {}).items() if not (labels and role == "embedding")}
        self.roles = roles = Roles(table.path, table.columns(self.header), SAMPLE_ROLES, own)
        for role, column in TEXT_ROLES.items():
            roles.titled(role, role, column, *["medium"] * (role == "media"))
        self.documented = bool(roles.titled("path", "path") or roles.taken.keys() & {"name", "subject"})
        if labels and not roles.taken and is_template_list(table):
            for role, each in zip(("name", "template", "media"), roles.columns, strict=True):
                roles.take(role, [each])
            roles.taken["subject"] = []
        self.embedding, titled = take_embedding(roles)
        self.foreign = not (titled or self.documented)
        if self.foreign and not (self.embedding or labels):
            files = [each for each in roles.free if each.kind is Kind.FILE]
            if files and is_file(table.path.parent / files[0].first[0].replace("\\", "/")):
                roles.take("path", files[:1])
        self.only_measures = not (self.embedding or labels or "path" in roles.taken)
        marked = [column for column in roles.free if _FEATURE.fullmatch(column.key)]
        self.features = roles.taken["features"] = measure_columns(table, roles.free) if self.only_measures else marked

    def samples(self, labelled: Samples | None = None) -> Samples:
        """The table's columns. The embeddings of the ``labelled`` samples help to tell which of them is the person."""
        path, roles = self.table.path, self.roles
        cells, numbers = self._read()
        most = limits.longest_text(len(cells))
        others = [each for each in roles.free if each.kind is not Kind.LIST and cells.longest(each.place) <= most]
        faces = checked(path, **numbers, failures=[""] * len(cells))
        faces = labelled if labelled is not None and len(labelled) == len(cells) else faces
        self._judge_text(cells, faces, others)
        if self.only_measures and self.header:
            remark_on_dropped(roles, [each for each in others if each in roles.free])
        if not any(roles.taken.get(role) for role in ("embedding", "name", "subject", "path", "template")):
            raise InputError(
                f"{path} has no embedding, name, subject or path among {some(self.table.header, 4)}; add a header "
                "that names them, or say which is which, as in data.columns.subject=1"
            )
        samples = checked(path, **numbers, **self._text(cells, others))
        # In our own layout a path may say who someone is, and a name does not.
        if (self.embedding or self.labels) and ("path" in samples.extra or not self.documented):
            named, names = samples.replace(embeddings=faces.embeddings), samples.extra.get("path", samples.names)
            samples = samples.replace(subjects=with_people_in_names(roles, named, names, self.foreign).subjects)
        roles.announce()
        return samples

    def _read(self) -> tuple[Cells, dict[str, Any]]:
        """The table's body, and the arguments of :class:`Samples` that are numbers."""
        places = [column.place for column in self.embedding]
        in_cells = len(places) == 1 and self.embedding[0].kind is Kind.LIST and not self.table.is_numeric(places[0])
        cells = self.table.read(plain_numbers(self.features) + places * (not in_cells), header=self.header)
        numbers: dict[str, Any] = {}
        with np.errstate(over="ignore"):
            if places:
                numbers["embeddings"] = cells.lists(places[0]) if in_cells else cells.matrix(places).astype(np.float32)
            if self.features:
                numbers["features"] = cells.matrix([column.place for column in self.features]).astype(np.float32)
        if self.features and numbers["features"].shape[1] == len(self.features):
            numbers["feature_names"] = [*map(feature_name, self.features)]
        return cells, numbers

    def _judge_text(self, cells: Cells, faces: Samples, others: list[Column]) -> None:
        """Gives the subject and the name their columns, where no title has."""
        roles = self.roles

        def values(column: Column) -> np.ndarray:
            return cells.text(column.place, blanks=True)

        def distinct(column: Column) -> bool:
            return len(cells.coded(column.place, blanks=True)[0]) == len(cells)

        words = [each for each in others if each.kind is not Kind.REAL and (each.title or not self.header)]
        if self.labels and len(roles.columns) == 1 and words and words[0].kind is not Kind.FILE:
            roles.guessed("subject", lambda free: free)
        candidates = [each for each in words if each.kind is not Kind.FILE or not distinct(each)]
        guess_subject(roles, faces, candidates + roles.taken.get("name", []), values, self.foreign)
        if "path" not in roles.taken or faces.embeddings is not None:
            unique = [each for each in others if each in roles.free and distinct(each)]
            kinds = (Kind.FILE, Kind.TEXT) if self.foreign else (Kind.FILE,)
            roles.guessed("name", lambda _: [each for kind in kinds for each in unique if each.kind is kind][:1])

    def _text(self, cells: Cells, others: list[Column]) -> dict[str, Any]:
        taken = {role: each[0].place for role, each in self.roles.taken.items() if each}
        columns: dict[str, Any] = {
            name: cells.text(taken[role], blanks=role == "subject")
            for role, name in TEXT_ROLES.items()
            if role in taken
        }
        for name in {"groups", "roles"} & columns.keys():
            columns[name] = np.char.lower(columns[name])
        extra = {each.key: cells.numbers_or_text(each.place) for each in others if each.key}
        if "path" in taken:
            extra["path"] = cells.text(taken["path"], blanks=bool(self.embedding))
        return columns | {"extra": extra}
