"""What the readers see of a table, whatever its file. A cell is text unless its reader asks for a number."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path

from qfr_torch.io.cells import Cells
from qfr_torch.io.columns import Column, as_key, column_of, is_absent, is_header, is_number

_MOST_JUDGED = 20_000
"""So many of the first cells tell what the columns hold."""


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
    def has_header(self) -> bool:
        """Whether the first row names the columns."""
        return is_header(self.header, self._columns(self.head, titled=False))

    def columns(self, header: bool) -> list[Column]:
        """What each column holds, if the first row is a ``header`` or if it is not."""
        return self._columns(self.head if header else [self.header, *self.head], titled=header)

    def _columns(self, rows: list[list[str]], titled: bool) -> list[Column]:
        rows = rows[: max(20, _MOST_JUDGED // len(self.header))]
        return [
            column_of(place, title * titled, [row[place] for row in rows]) for place, title in enumerate(self.header)
        ]

    @property
    def keys(self) -> list[str]:
        """The first row, as the keys of columns."""
        return [*map(as_key, self.header)]

    def is_numeric(self, column: int) -> bool:
        """Whether most of the first values in ``column`` are numbers."""
        cells = [row[column] for row in self.head if not is_absent(row[column])]
        return 2 * sum(map(is_number, cells)) >= len(cells)

    @abstractmethod
    def read(self, numeric: Collection[int] = (), *, header: bool = True) -> Cells:
        """Reads all rows, or with ``header`` all but the first. Absent values in ``numeric`` columns become NaN."""
