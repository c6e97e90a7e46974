"""Reading tables from Parquet, and from text as people and spreadsheets save it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, first_line
from qfr_torch.io.cells import Cells, may_mark_thousands, trimmed
from qfr_torch.io.columns import ABSENT, FRACTION, is_number
from qfr_torch.io.layout import SEPARATORS, Layout, read_layout
from qfr_torch.io.tables import Table
from qfr_torch.io.writing import unguarded


def open_table(path: Path, keywords: Collection[str] = (), separators: str = SEPARATORS) -> Table:
    """Looks at the first rows of a Parquet file, or of text whose header may have one of ``keywords``."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return ParquetTable(path)
    return TextTable(read_layout(path, separators, keywords))


class TextTable(Table):
    """Delimited text, below any title and without the empty columns that spreadsheets leave at its sides."""

    def __init__(self, layout: Layout) -> None:
        self.path, self.layout = layout.path, layout
        rows = [row for _, cells in layout.head[layout.start :] if (row := layout.evened(cells))]
        self._used = [column for column, cells in enumerate(zip(*rows, strict=True)) if any(cells)]
        header, *self.head = ([cells[column] for column in self._used] for cells in rows)
        self.header = unguarded(pl.Series(header, dtype=pl.String)).to_list()

    def read(self, numeric: Collection[int] = (), *, header: bool = True) -> Cells:
        if not header:
            # With no header to mark where the data begins, a damaged first row would pass for a title.
            for line, cells in self.layout.head[: self.layout.start]:
                if is_number(cells[0]) or FRACTION.fullmatch(cells[-1]):
                    raise self.layout.ragged(line, cells)
        numeric = set(numeric)
        comma = self._has_decimal_comma(numeric, header)
        with _parsing(self.path):
            return self._read_tidy(numeric, comma, header) or self._read_untidy(numeric, comma, header)

    def _read_tidy(self, numeric: set[int], comma: bool, header: bool) -> Cells | None:
        """The fast way, which gives up on an empty or padded cell, on a comment, and on anything wrong."""
        cells = [pl.nth(column) for column in self._used]
        if self.layout.separator == " " and 0 not in numeric:
            cells[0] = pl.when(~cells[0].str.starts_with("#")).then(cells[0])
        columns = [
            _number(cell, comma) if at in numeric else cell.cast(pl.Categorical) for at, cell in enumerate(cells)
        ]
        try:
            frame = self._scan(self.layout.source, header).select(*columns, "line").collect(engine="streaming")
        except pl.exceptions.PolarsError:
            return None
        return None if any(frame.null_count().row(0)) else Cells(self.path, frame)

    def _read_untidy(self, numeric: set[int], comma: bool, header: bool, source: Path | bytes | None = None) -> Cells:
        rewritten = source is not None
        source = source or (self.layout.squeezed() if self.layout.separator == " " else self.layout.source)
        rows = self._scan(source, header).with_columns(trimmed(pl.exclude("line")).fill_null(""))
        rows = rows.filter(pl.any_horizontal(pl.exclude("line") != ""))
        columns = [
            pl.when(~cell.str.to_lowercase().is_in(ABSENT))
            .then(_number(cell.str.replace("−", "-"), comma))
            .otherwise(float("nan"))
            if at in numeric
            else cell.cast(pl.Categorical)
            for at, cell in enumerate(map(pl.nth, self._used))
        ]
        try:
            frame = rows.select(*columns, "line", open=pl.nth(self._used[-1]) == "").collect(engine="streaming")
        except pl.exceptions.PolarsError:
            if rewritten:
                raise
            return self._read_untidy(numeric, comma, header, self.layout.rewritten())
        # polars pads a row that is cut short, so only the text can tell it from one whose last cell is empty.
        if frame.drop_in_place("open").any() and not rewritten:
            return self._read_untidy(numeric, comma, header, self.layout.rewritten())
        cells = Cells(self.path, frame)
        for column in sorted(numeric):
            if (row := frame.to_series(column).is_null().index_of(True)) is not None:
                cell = rows.slice(row, 1).select(pl.nth(self._used[column])).collect().item()
                example = "0,25" if comma else "0.25"
                raise cells.error(
                    row, f"{cell[:40]!r} in column {column + 1} is not a number such as {example}; mend it"
                )
        return cells

    def _scan(self, source: Path | bytes, header: bool) -> pl.LazyFrame:
        """The rows that are not blank as text, and last their line numbers."""
        start = self.layout.head[self.layout.start][0]
        rows = pl.scan_csv(
            source,
            has_header=False,
            separator=self.layout.separator,
            skip_lines=start - 1,
            schema={str(column): pl.String for column in range(self.layout.width)},
            glob=False,
        )
        rows = rows.with_row_index("line", start).slice(int(header)).select(pl.exclude("line"), "line")
        return rows.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))

    def _has_decimal_comma(self, numeric: set[int], header: bool) -> bool:
        rows = self.head if header else [self.header, *self.head]
        numbers = [row[column] for row in rows for column in numeric if is_number(row[column])]
        commas = [cell for cell in numbers if "," in cell]
        if any("." in cell for cell in numbers):
            return False
        if self.layout.separator == ";":
            return True
        if may_mark_thousands(commas):
            raise InputError(
                f"{self.path}: the comma in {commas[0]!r} may mark thousands; write numbers without commas"
            )
        return bool(commas)


class ParquetTable(Table):
    """A Parquet file, whose numeric columns may hold a list a row."""

    def __init__(self, path: Path) -> None:
        self.path = path
        limits.check_limit(path, path.stat().st_size, limits.TABLE_BYTES, "bytes")
        with _parsing(path):
            self._rows = pl.scan_parquet(path, glob=False)
            head = self._rows.head(20).collect()
            limits.check_limit(path, head.width, limits.TABLE_COLUMNS, "columns")
            self._lengths = {at: len(cell) for at, cell in enumerate(self._first(head)) if isinstance(cell, list)}
            cells = self._rows.select(pl.len()).collect().item() * (head.width + sum(self._lengths.values()))
            limits.check_limit(path, cells, limits.most_unpacked(path, limits.TABLE_CELLS), "cells")
        self.header, self._types = head.columns, head.dtypes
        self.head = [["" if cell is None else str(cell) for cell in row] for row in head.iter_rows()]

    @property
    def has_header(self) -> bool:
        return True

    def is_numeric(self, column: int) -> bool:
        return self._types[column].is_numeric() or column in self._lengths

    def read(self, numeric: Collection[int] = (), *, header: bool = True) -> Cells:
        columns = []
        for at, kind in enumerate(self._types):
            cell = pl.nth(at)
            if at not in numeric:
                column = pl.lit("") if kind.is_nested() or kind == pl.Binary else cell.cast(pl.String)
            elif at in self._lengths:
                column = cell.cast(pl.Array(pl.Float64, self._lengths[at]))
            else:
                column = cell.cast(pl.Float64)
            columns.append(column.alias(str(at)))
        with _parsing(self.path):
            return Cells(self.path, self._rows.select(*columns, row=pl.int_range(1, pl.len() + 1)).collect())

    def _first(self, head: pl.DataFrame) -> list[object]:
        """Each column's first value that is not null."""
        return list(head.select(pl.all().drop_nulls().first()).row(0))


def _number(cell: pl.Expr, comma: bool) -> pl.Expr:
    """Null where ``cell`` is no number. Beside decimal commas a point would mark thousands, so it is refused."""
    return (cell.str.replace_many([",", "."], [".", ","]) if comma else cell).cast(pl.Float64, strict=False)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} cannot be read as a table ({first_line(error)}); mend it or save it again") from error
