"""One matcher's scores, in each of the forms that the field writes."""

from pathlib import Path

import numpy as np
import polars as pl
import torch

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, some
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.io.table_files import TextTable, open_table
from qfr_torch.io.tables import FRACTION, Cells, Table, is_absent, is_number
from qfr_torch.io.trial_lists import named_pairs, pair_columns, read_labels

_FORMS = "a labelled matrix, 'label score', bob's 4 or 5 columns, or a table with columns probe, gallery and score"


def read_score_file(path: Path) -> Comparisons:
    """Tells the file's form from its first rows, and reads it."""
    table = open_table(path, ["score"])
    score = table.find("score", "scores")
    if score is not None and (claimed := table.find("bio_ref_subject_id")) is not None:
        model = table.find("bio_ref_template_id", "bio_ref_reference_id")
        probe = table.find("probe_key", "probe_template_id", "probe_reference_id")
        return _claims(table.read([score]), claimed, model, table.require("probe_subject_id"), probe, score)
    if score is not None and (columns := pair_columns(table)) is not None:
        cells = table.read([score])
        return named_pairs(cells, *columns, scores=cells.numbers(score))
    if score is None and _is_matrix(table):
        return _matrix(table)

    width, header = len(table.header), _has_header(table)
    if width == 2:
        score = 1 if score is None else score
        return _labelled(table, 1 - score, score, header)
    if width in (4, 5) and (not header or (score == width - 1 and table.keys[0].startswith("claimed"))):
        if FRACTION.fullmatch(table.header[1]):
            raise InputError(f"{path} looks like a matrix without labels; add a first row and column that name them")
        cells = table.read([width - 1], header=header)
        return _claims(cells, 0, 1 if width == 5 else None, width - 3, width - 2, width - 1)
    if score is not None and (label := table.find("label")) is not None:
        return _labelled(table, label, score, header)
    remedy = "name it as data.genuine= beside data.impostor=" if width == 1 else f"give {_FORMS}"
    raise InputError(f"{path} is no known form of scores, as it begins with {some(table.header)}; {remedy}")


def read_score_list(path: Path) -> np.ndarray:
    """PyEER's form: the last field of each line."""
    table = open_table(path, ["score"], "\t; ")
    if isinstance(table, TextTable) and len(table.head) < len(table.layout.head) - table.layout.start - 1:
        table = TextTable(table.layout.last_column())
    last = len(table.header) - 1
    return table.read([last], header=_has_header(table)).numbers(last)


def read_histogram(path: Path) -> np.ndarray:
    """The scores that a file counts: as many of the score n as its line n says, from 0."""
    counts = read_score_list(path)
    if (wrong := ~(counts >= 0) | (counts != counts.round())).any():
        raise InputError(f"{path}: {counts[wrong][0]} is not a count; leave out data.histogram if it is a score")
    limits.check_limit(path, int(min(counts.sum(), 2**63)), limits.TABLE_CELLS, "scores", "count fewer")
    return np.arange(len(counts), dtype=np.float64).repeat(counts.astype(np.int64))


def _has_header(table: Table) -> bool:
    return not (any(map(is_number, table.header)) or is_absent(table.header[-1]))


def _is_matrix(table: Table) -> bool:
    """Whether there are labels over a block of numbers, where bob's forms would have a first row like the others."""
    corner, *labels = table.header
    if not (table.head and labels and all(map(table.is_numeric, range(1, len(table.header))))):
        return False
    return not corner or not (is_number(corner) or len(labels) == 1)


def _lacks_column_labels(table: Table) -> bool:
    """Whether the first row holds scores. R leaves out the corner cell, so that its labels look like a title."""
    corner, *labels = table.header
    above = [cells for _, cells in table.layout.head[: table.layout.start]] if isinstance(table, TextTable) else []
    cornerless = bool(corner and above) and len(above[-1]) == len(labels) and is_number(labels[0])
    return cornerless or any(map(FRACTION.fullmatch, labels))


def _matrix(table: Table) -> Comparisons:
    if _lacks_column_labels(table):
        raise InputError(
            f"{table.path}: the matrix needs a first row of labels, after a corner cell; add what it lacks"
        )
    if "" in table.header[1:]:
        raise InputError(f"{table.path}: column {table.header.index('', 1) + 1} has no label; give it one")
    columns = range(1, len(table.header))
    cells = table.read(columns)
    scores = torch.from_numpy(np.ascontiguousarray(cells.matrix(columns)))
    return Comparisons(scores, Samples(names=cells.text(0)), Samples(names=table.header[1:]))


def _labelled(table: Table, label: int, score: int, header: bool) -> Comparisons:
    numeric = table.is_numeric(label) and bool(table.head)
    cells = table.read([label, score] if numeric else [score], header=header)
    return Comparisons(torch.from_numpy(cells.numbers(score)), labels=read_labels(cells, label, numeric=numeric))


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
