"""The body of a table, and its columns as numbers, lists or text."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, Note, quoted
from qfr_torch.io.columns import ABSENT, QUANTITY, as_number, is_absent, is_number
from qfr_torch.io.writing import unguarded

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_WHOLE = re.compile(r"[-+]?\d+")
_CODE = re.compile(r"0\d+|[-+]?\d{16,}")
"""Digits that a number would not keep."""
_TOTALS = ("total", "totals", "grand total", "sum", "all", "mean", "average")
_LIST_MARKS = r"(?i),?\s*(dtype|device|grad_fn)=[^,)]*|[a-z_.]+\d*\(|[\[\](){},;|]"


def may_mark_thousands(numbers: Sequence[str]) -> bool:
    """Whether ``numbers`` have commas, none of which is surely a decimal one."""
    commas = [number for number in numbers if "," in number]
    return bool(commas) and all(map(_THOUSANDS.fullmatch, commas))


def is_total(label: str) -> bool:
    """Whether ``label`` is that of a row or a column that a spreadsheet adds to the data."""
    return label.strip(" :").lower() in _TOTALS


def trimmed(cells: pl.Expr) -> pl.Expr:
    """``cells`` without padding, or the quotes that polars leaves on a cell when padding comes before them."""
    return cells.str.replace(r'^\s+"(.*)"\s*$', "$1").str.strip_chars()


class Cells:
    """The body of a table, in memory."""

    def __init__(self, path: Path, frame: pl.DataFrame) -> None:
        """The last column of ``frame`` numbers the rows, and is named for what it counts."""
        if frame.is_empty():
            raise InputError(f"{path} has a header and no rows; name a file with at least one")
        while frame.height > 1 and is_total(last := str(frame[-1, 0])) and (frame.to_series(0) == last).sum() == 1:
            warnings.warn(f"{path}: left out the last row, {last!r}, which sums up the others", Note, stacklevel=1)
            frame = frame.head(-1)
        self._path = path
        self._coded: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        *self._columns, self._lines = frame.get_columns()

    def __len__(self) -> int:
        return len(self._lines)

    def error(self, row: int | np.integer, problem: str) -> InputError:
        """The error for a ``problem`` in ``row``, which it names as the user's editor would."""
        return InputError(f"{self._path}, {self._lines.name} {self._lines[int(row)]}: {problem}")

    def numbers(self, column: int) -> np.ndarray:
        """One column in float64. One that was read as text may hold TRUE and FALSE, or numbers with one unit."""
        if self._columns[column].dtype.is_float():
            return self._columns[column].to_numpy(writable=True)
        (values, codes), numbers, bare = self.coded(column, blanks=True), [], False
        units: set[str] = set()
        for place, cell in enumerate(values.tolist()):
            if match := QUANTITY.fullmatch(cell):
                units |= {match[2].lower()} - {""}
                numbers.append(as_number(match[1]) / (100 if match[2] == "%" else 1))
            elif is_absent(cell) or is_number(cell) or cell.lower() in ("true", "false"):
                numbers.append({"true": 1.0, "false": 0.0}.get(cell.lower(), np.nan))
            # Beside 55%, a bare 55 could be either a share or a percentage.
            bare |= bool(match and not match[2] and numbers[-1])
            if (
                len(numbers) <= place
                or len(units) > 1
                or (bare and "%" in units)
                or may_mark_thousands([match[1]] if match else [])
            ):
                problem = f"{quoted(cell)} in column {column + 1} is not a number like those above it; mend it"
                raise self.error((codes == place).argmax(), problem)
        return np.array(numbers)[codes]

    def lists(self, column: int) -> np.ndarray:
        """A text column that has a list of numbers in each cell, as (N, d). An absent one is NaN."""
        text = self._columns[column].cast(pl.String).fill_null("")
        absent = text.str.to_lowercase().is_in([*ABSENT, "nan", "[]"]).to_numpy()
        items = text.filter(~absent).str.replace_all(_LIST_MARKS, " ").str.extract_all(r"\S+")
        numbers, lengths = items.cast(pl.List(pl.Float32), strict=False), items.list.len().to_numpy()
        width = int(np.median(lengths)) if len(lengths) else 1
        if (wrong := (lengths != width) | (numbers.list.drop_nulls().list.len().to_numpy() != width)).any():
            problem = f"column {column + 1} is not a list of {width} numbers, as in the other rows; write them all out"
            raise self.error(np.flatnonzero(~absent)[wrong.argmax()], problem)
        values = np.full((len(text), width), np.nan, dtype=np.float32)
        values[~absent] = numbers.list.to_array(width).to_numpy()
        return values

    def longest(self, column: int) -> int:
        """How many characters the longest cell of a text column has."""
        return int(self._columns[column].unique().cast(pl.String).str.len_chars().fill_null(0).to_numpy().max())

    def matrix(self, columns: Sequence[int]) -> np.ndarray:
        """Numeric ``columns`` side by side, in float64. A Parquet column may hold a list a row."""
        parts = [
            self._columns[at].to_numpy() if self._columns[at].dtype == pl.Array else self.numbers(at) for at in columns
        ]
        return np.column_stack(parts) if parts else np.empty((len(self._lines), 0))

    def text(self, column: int, *, blanks: bool = False) -> np.ndarray:
        """One text column, whose cells may be empty only with ``blanks``."""
        values, codes = self.coded(column, blanks=blanks)
        return values[codes]

    def numbers_or_text(self, column: int) -> np.ndarray:
        """A column that was read as text, as numbers if that loses nothing: ``001`` and ``1,234`` stay text."""
        values, codes = self.coded(column, blanks=True)
        present = [value for value in values.tolist() if not is_absent(value)]
        if (
            not (present and all(map(is_number, present)))
            or any(map(_CODE.fullmatch, present))
            or may_mark_thousands(present)
        ):
            return values[codes]
        numbers = np.array([np.nan if is_absent(value) else as_number(value) for value in values])
        return (numbers.astype(np.int64) if all(map(_WHOLE.fullmatch, values)) else numbers)[codes]

    def coded(self, column: int, *, blanks: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A text column's distinct values in order of appearance, and each row's place among them."""
        if column not in self._coded:
            self._coded[column] = self._code(column)
        values, codes = self._coded[column]
        if not blanks and (empty := np.flatnonzero(values == "")).size:
            raise self.error(
                (codes == empty[0]).argmax(), f"column {column + 1} is empty; fill it in or remove the row"
            )
        return values, codes

    def _code(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        cells = self._columns[column].cast(pl.Categorical).fill_null("")
        spellings = cells.unique(maintain_order=True)
        cleaned = unguarded(pl.select(trimmed(pl.lit(spellings).cast(pl.String))).to_series())
        if (lengths := cleaned.str.len_chars().to_numpy()).max() > (most := limits.longest_text(len(self))):
            problem = f"a name of {lengths.max():,} characters is over the limit of {most:,}; shorten it"
            raise self.error((cells == spellings[int(lengths.argmax())]).to_numpy().argmax(), problem)
        values, physical = cleaned.unique(maintain_order=True), spellings.to_physical().to_numpy()
        places = np.empty(physical.max() + 1, dtype=np.int64)
        places[physical] = cleaned.cast(pl.Enum(values)).to_physical().to_numpy()
        return values.to_numpy().astype(str), places[cells.to_physical().to_numpy()]
