"""One matcher's scores, in each of the forms that the field writes."""

import re
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import torch

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, Note
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples, composed
from qfr_torch.io.cells import Cells, is_total
from qfr_torch.io.columns import FRACTION, Kind, is_absent, is_number
from qfr_torch.io.pair_tables import PairTable
from qfr_torch.io.roles import Choices, Roles
from qfr_torch.io.table_files import TextTable, open_table
from qfr_torch.io.tables import Table

_OF_A_LABEL = ("label", "labels", "genuine", "target", "same", "issame", "is_same", "match", "truth", "y", "y_true")


def read_score_file(path: Path, choices: Choices | None = None) -> Comparisons:
    """Reads a matrix, bob's claims, or any table of pairs."""
    table = open_table(path, ["score"])
    if "bio_ref_subject_id" in table.keys:
        return _bob_csv(table)
    if len(table.header) == 1:
        raise InputError(f"{path} has one column of scores; name it as data.genuine= beside data.impostor=")
    if not {"score", "scores"} & set(table.keys) and "score" not in (choices or {}) and _is_matrix(table):
        return _matrix(table)
    pairs = PairTable(table, True, choices)
    assert pairs.score is not None
    width, cells, label = len(table.header), pairs.cells, pairs.label
    unlabelled = label is None or (label.numeric and len(cells.coded(label.place)[0]) != 2)
    bobs = not pairs.header or table.keys[0].startswith("claimed")
    if bobs and unlabelled and pairs.score.place == width - 1 and width in (4, 5) and not choices:
        return _claims(cells, 0, 1 if width == 5 else None, width - 3, width - 2, width - 1)
    return pairs.comparisons()


def read_score_list(path: Path) -> np.ndarray:
    """PyEER's form: the last field of each line."""
    table = open_table(path, ["score"], "\t; ")
    if isinstance(table, TextTable) and len(table.head) < len(table.layout.head) - table.layout.start - 1:
        table = TextTable(table.layout.last_column())
    last = len(table.header) - 1
    header = not (any(map(is_number, table.header)) or is_absent(table.header[-1]))
    return table.read([last], header=header).numbers(last)


def read_histogram(path: Path) -> np.ndarray:
    """The scores that a file counts: as many of the score n as its line n says, from 0."""
    counts = read_score_list(path)
    if (wrong := ~(counts >= 0) | (counts != counts.round())).any():
        raise InputError(f"{path}: {counts[wrong][0]} is not a count; leave out data.histogram if it is a score")
    limits.check_limit(
        path, int(min(counts.sum(), 2**63)), limits.HISTOGRAM_SCORES, "scores", "divide every count by one number"
    )
    return np.arange(len(counts), dtype=np.float64).repeat(counts.astype(np.int64))


def _is_matrix(table: Table) -> bool:
    """Whether there is a block of numbers, with or without its labels, where a table of pairs has names or a label."""
    corner, *labels = table.header
    first, *columns = table.columns(header=True)
    if not (table.head and all(map(table.is_numeric, range(1, len(table.header))))):
        return False
    if first.kind is Kind.REAL:
        return (
            all(column.kind is not Kind.LABEL for column in columns)
            and sum(each.kind is Kind.REAL for each in columns) > 0
        )
    if corner and len(labels) < 5 and sum(map(bool, map(FRACTION.fullmatch, labels))) == 1 and len(labels) > 2:
        return False
    if any(column.kind is Kind.LABEL and column.key in _OF_A_LABEL for column in (first, *columns)):
        return False
    return not corner or not (is_number(corner) or len(labels) == 1)


def _lacks_column_labels(table: Table) -> bool:
    """Whether the first row holds scores. R leaves out the corner cell, so that its labels look like a title."""
    corner, *labels = table.header
    above = [cells for _, cells in table.layout.head[: table.layout.start]] if isinstance(table, TextTable) else []
    cornerless = bool(corner and above) and len(above[-1]) == len(labels) and is_number(labels[0])
    return cornerless or any(map(FRACTION.fullmatch, labels))


def _lacks_row_labels(table: Table) -> bool:
    """Whether the first column holds scores: fractions, or numbers under a label that is like the other columns'."""
    first, shapes = table.columns(header=True)[0], [re.sub(r"\d+", "0", label) for label in table.header]
    square = len(table.head) == len(table.header) and not any(map(is_number, table.header))
    like_the_rest = shapes[0] in shapes[1:] or (square and first.key not in ("", "id", "name", "image", "probe"))
    return first.kind is Kind.REAL or (first.numeric and like_the_rest)


def _matrix(table: Table) -> Comparisons:
    if (no_rows := _lacks_row_labels(table)) or _lacks_column_labels(table):
        lacks = "a first column of labels" if no_rows else "a first row of labels, after a corner cell"
        if no_rows and _lacks_column_labels(table):
            raise InputError(
                f"{table.path} looks like a matrix without labels; add a first row and column that name them"
            )
        raise InputError(f"{table.path}: the matrix needs {lacks}; add what it lacks")
    labels = table.header[1:]
    if "" in labels:
        raise InputError(f"{table.path}: column {labels.index('') + 2} has no label; give it one")
    limits.check_limit(
        table.path, max(map(len, labels)), limits.longest_text(len(labels)), "characters in a name", "shorten it"
    )
    cells = table.read(range(1, len(labels) + 1))
    while len(labels) > 1 and is_total(labels[-1]):
        warnings.warn(
            f"{table.path}: left out the last column, {labels.pop()!r}, which sums up the others", Note, stacklevel=1
        )
    scores = torch.from_numpy(np.ascontiguousarray(cells.matrix(range(1, len(labels) + 1))))
    return Comparisons(scores, Samples(names=composed(cells.text(0))), Samples(names=composed(np.array(labels))))


def _bob_csv(table: Table) -> Comparisons:
    roles = Roles(table.path, table.columns(header=True), (), None)
    titles = {
        "claimed": ["bio_ref_subject_id"],
        "real": ["probe_subject_id"],
        "score": ["score", "scores"],
        "model": ["bio_ref_template_id", "bio_ref_reference_id"],
        "probe": ["probe_key", "probe_template_id", "probe_reference_id"],
    }
    claimed, real, score, model, probe = (roles.titled(role, *each) for role, each in titles.items())
    if claimed is None or real is None or score is None:
        raise InputError(f"{table.path} lacks the column 'score' or 'probe_subject_id' of bob's CSV; add it")
    template, key = (None if each is None else each.place for each in (model, probe))
    return _claims(table.read([score.place]), claimed.place, template, real.place, key, score.place)


def _claims(cells: Cells, claimed: int, model: int | None, real: int, probe: int | None, score: int) -> Comparisons:
    """Trials that say whom each probe shows, and who it is claimed to be."""
    probes, probe_rows = _side(cells, real, probe)
    gallery, gallery_rows = _side(cells, claimed, model)
    people = np.unique(np.concatenate([probes.column("subjects"), gallery.column("subjects")]), return_inverse=True)[1]
    labels = people[: len(probes)][probe_rows] == people[len(probes) :][gallery_rows]
    pairs = torch.from_numpy(np.stack([probe_rows, gallery_rows]))
    return Comparisons(torch.from_numpy(cells.numbers(score)), probes, gallery, pairs, torch.from_numpy(labels))


def _side(cells: Cells, person: int, name: int | None) -> tuple[Samples, np.ndarray]:
    """One row for each person and name, and each trial's row. A placeholder name is told apart by its person."""
    people, rows = cells.coded(person)
    if name is None:
        return Samples(names=people, subjects=people), rows
    names, name_codes = cells.coded(name)
    keys = pl.Series(rows * len(names) + name_codes)
    distinct = keys.unique().sort()
    person_of, name_of = np.divmod(distinct.to_numpy(), len(names))
    if len(distinct) == len(names):
        return Samples(names=names, subjects=people[person_of[name_of.argsort()]]), name_codes
    qualified = np.char.add(np.char.add(people[person_of], "/"), names[name_of])
    return Samples(names=qualified, subjects=people[person_of]), np.searchsorted(distinct.to_numpy(), keys.to_numpy())
