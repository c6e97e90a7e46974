"""What the readers see of a table, whatever its file. A cell is text unless its reader asks for a number."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from qfr_torch.base.errors import InputError, some
from qfr_torch.io.writing import unguarded

ABSENT = ("", "na", "n/a", "#n/a", "null", "none")
FRACTION = re.compile(r"[-+]?\d+[.,]\d+(e[-+]?\d+)?", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_WHOLE = re.compile(r"[-+]?\d+")
_CODE = re.compile(r"0\d+|[-+]?\d{16,}")
"""Digits that a number would not keep."""
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I)


def is_number(cell: str) -> bool:
    """Whether ``cell`` spells a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def is_absent(cell: str) -> bool:
    """Whether ``cell`` says, in a column of numbers, that there is none."""
    return cell.lower() in ABSENT


def may_mark_thousands(numbers: Sequence[str]) -> bool:
    """Whether ``numbers`` have commas, none of which is surely a decimal one."""
    commas = [number for number in numbers if "," in number]
    return bool(commas) and all(map(_THOUSANDS.fullmatch, commas))


def trimmed(cells: pl.Expr) -> pl.Expr:
    """``cells`` without padding, or the quotes that polars leaves on a cell when padding comes before them."""
    return cells.str.replace(r'^\s+"(.*)"\s*$', "$1").str.strip_chars()


class Table(ABC):
    """A table of which only the first rows have been read. Columns go by their positions.

    Attributes:
        path: The file.
        header: The first row, which some formats fill with data.
        head: The next few rows.
    """

    path: Path
    header: list[str]
    head: list[list[str]]

    @property
    def keys(self) -> list[str]:
        """The header in lower case, with underscores for blanks and hyphens."""
        return [re.sub(r"[\s-]+", "_", name.lower()) for name in self.header]

    def find(self, *names: str) -> int | None:
        """The column with the first of ``names`` that the header has."""
        keys = self.keys
        name = next((name for name in names if name in keys), None)
        if name is not None and keys.count(name) > 1:
            raise InputError(f"{self.path}: {keys.count(name)} columns are called {name!r}; rename all but one")
        return None if name is None else keys.index(name)

    def require(self, *names: str) -> int:
        """As :meth:`find`, for a column that must be there."""
        if (column := self.find(*names)) is None:
            raise InputError(f"{self.path} has no column {names[0]!r} among {some(self.header, 8)}; add or rename one")
        return column

    def is_numeric(self, column: int) -> bool:
        """Whether most of the first values in ``column`` are numbers."""
        cells = [row[column] for row in self.head if not is_absent(row[column])]
        return 2 * sum(map(is_number, cells)) >= len(cells)

    @abstractmethod
    def read(self, numeric: Collection[int] = (), *, header: bool = True) -> Cells:
        """Reads all rows, or with ``header`` all but the first. Absent values in ``numeric`` columns become NaN."""


class Cells:
    """The body of a table, in memory."""

    def __init__(self, path: Path, frame: pl.DataFrame) -> None:
        """The last column of ``frame`` numbers the rows, and is named for what it counts."""
        if frame.is_empty():
            raise InputError(f"{path} has a header and no rows; name a file with at least one")
        self._path = path
        *self._columns, self._lines = frame.get_columns()

    def error(self, row: int | np.integer, problem: str) -> InputError:
        """The error for a ``problem`` in ``row``, which it names as the user's editor would."""
        return InputError(f"{self._path}, {self._lines.name} {self._lines[int(row)]}: {problem}")

    def numbers(self, column: int) -> np.ndarray:
        """One numeric column, in float64."""
        return self._columns[column].to_numpy(writable=True)

    def matrix(self, columns: Sequence[int]) -> np.ndarray:
        """Numeric ``columns`` side by side, in float64. A Parquet column may hold a list a row."""
        parts = [self._columns[column].to_numpy() for column in columns]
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
        numbers = np.array([np.nan if is_absent(value) else float(value.replace(",", ".")) for value in values])
        return (numbers.astype(np.int64) if all(map(_WHOLE.fullmatch, values)) else numbers)[codes]

    def coded(self, column: int, *, blanks: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A text column's distinct values in order of appearance, and each row's place among them."""
        cells = self._columns[column].cast(pl.Categorical).fill_null("")
        spellings = cells.unique(maintain_order=True)
        cleaned = unguarded(pl.select(trimmed(pl.lit(spellings).cast(pl.String))).to_series())
        values = cleaned.unique(maintain_order=True)
        physical = spellings.to_physical().to_numpy()
        places = np.empty(physical.max() + 1, dtype=np.int64)
        places[physical] = cleaned.cast(pl.Enum(values)).to_physical().to_numpy()
        codes = places[cells.to_physical().to_numpy()]
        if not blanks and (empty := values.index_of("")) is not None:
            raise self.error((codes == empty).argmax(), f"column {column + 1} is empty; fill it in or remove the row")
        return values.to_numpy().astype(str), codes
