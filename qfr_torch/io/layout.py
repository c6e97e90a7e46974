"""How a text file is laid out as a table, judged from its first lines."""

import csv
import gzip
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO, StringIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, first_line
from qfr_torch.io.binary import refuse_binary

SEPARATORS = "\t;, "
"""A tie goes to the earlier. The space stands for any run of blanks, and is the last resort."""

Row = tuple[int, list[str]]
"""A line's number and its cells."""

_TITLE_LINES = 5
_HEAD_LINES = 200
_HEAD_CHARACTERS = 8 << 20
_BLANKS_THEN_DECIMAL_COMMA = re.compile(r'[^,]*\s"?[-+]?\d+,\d+([eE][-+]?\d+)?"?\s*')


@dataclass(frozen=True)
class Layout:
    """A text table's shape.

    Attributes:
        path: The file, for messages.
        source: The file again, or its content if it was packed.
        separator: What parts the cells.
        width: The number of cells in a row.
        head: The first rows that are not blank, with any title.
        start: The place in ``head`` of the first row below the title.
    """

    path: Path
    source: Path | bytes
    separator: str
    width: int
    head: list[Row]
    start: int = 0

    def rows(self) -> Iterator[Row]:
        """Every row that is not blank. This is the slow way to read a file, and the one that can point to a line."""
        with _text(self.path, self.source) as file:
            yield from _split(file, self.separator)

    def squeezed(self) -> bytes:
        """A blank-separated file's content, with single spaces between the cells and without comments."""
        with _text(self.path, self.source) as file, BytesIO() as content:
            content.writelines(f"{_squeeze(line)}\n".encode() for line in file)
            return content.getvalue()

    def evened(self, cells: list[str]) -> list[str] | None:
        """A row at the table's width, if it differs only by empty cells at its end."""
        if len(cells) < self.width and _ofiq_width(self.head) and not any(cells[1:-1]):
            return cells[:1] + [""] * (self.width - 1)  # OFIQ gives an unreadable image only its name and a time.
        return cells[: self.width] if len(cells) >= self.width and not any(cells[self.width :]) else None

    def rewritten(self) -> bytes:
        """The content with every row :meth:`evened`, on the line where it was. A row that cannot be is refused."""
        content, done = StringIO(), 0
        writer = csv.writer(content, delimiter=self.separator, lineterminator="\n")
        for line, cells in self.rows():
            if line >= self.head[self.start][0]:
                if (row := self.evened(cells)) is None:
                    raise self.ragged(line, cells)
                content.write("\n" * (line - done - 1))
                writer.writerow([cell.replace("\n", " ") for cell in row])
                done = line
        return content.getvalue().encode()

    def last_column(self) -> "Layout":
        """The table of each row's last cell, on the line where it was."""
        content, done = BytesIO(), 0
        for line, cells in self.rows():
            content.write(("\n" * (line - done - 1) + f"{cells[-1]}\n").encode())
            done = line
        return Layout(self.path, content.getvalue(), "\t", 1, [(line, cells[-1:]) for line, cells in self.head])

    def ragged(self, line: int, cells: list[str]) -> InputError:
        """The error for a row of another width."""
        return InputError(
            f"{self.path}, line {line}: the other rows have {self.width} cells, and this one {len(cells)}; mend it"
        )


def read_layout(path: Path, separators: str, keywords: Collection[str]) -> Layout:
    """Finds which of ``separators`` splits the first rows most evenly; if none does, the table has one column.

    A row with one of ``keywords`` in it is the header, whatever stands above it.
    """
    limits.check_limit(path, path.stat().st_size, limits.TABLE_BYTES, "bytes")
    source = _unpacked(path)
    with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as binary:
        refuse_binary(path, binary.read(1024))
    with _text(path, source) as file:
        text = file.read(_HEAD_CHARACTERS)
        whole = text if len(text) < _HEAD_CHARACTERS else text[: text.rfind("\n")]
        lines = whole.split("\n", _HEAD_LINES)[:_HEAD_LINES]
        if "\r" in lines[0].strip():
            raise InputError(f"{path} ends its lines in CR alone; save it with LF or CRLF")
        marks = separators.replace(" ", "")
        if " " in separators and all(_BLANKS_THEN_DECIMAL_COMMA.fullmatch(line) for line in lines if "," in line):
            marks = marks.replace(",", "")
        evenness = {mark: _even_rows(lines, mark) for mark in marks if mark in whole}
        separator = max(evenness, key=evenness.__getitem__, default=marks[0])
        if not evenness.get(separator):
            separator = " " if " " in separators and _even_rows(lines, " ") else marks[0]
        head = list(_split(lines, separator))
    if not head:
        raise InputError(f"{path} is empty; name a file with at least one row")
    width = _ofiq_width(head) or _usual_width(head)[0]
    limits.check_limit(path, width, limits.TABLE_COLUMNS, "columns")
    return Layout(path, source, separator, width, head, _start(head, width, keywords))


def _start(head: list[Row], width: int, keywords: Collection[str]) -> int:
    full = {place: cells for place, (_, cells) in enumerate(head) if len(cells) >= width and not any(cells[width:])}
    # A spreadsheet pads a title with empty cells to the table's width.
    filled = [
        place for place, cells in full.items() if width == 1 or any(cells[1:]) or cells[0].lstrip("-").isdecimal()
    ]
    headers = [place for place in filled[:_TITLE_LINES] if any(cell.lower() in keywords for cell in full[place])]
    return min(headers or filled or full)


def _ofiq_width(head: list[Row]) -> int:
    """The number of columns that OFIQ's header names, if there is one. It alone ends in a separator."""
    headers = (cells for _, cells in head[:_TITLE_LINES] if any(cell.lower().endswith(".scalar") for cell in cells))
    return next((max(place for place, cell in enumerate(cells, 1) if cell) for cells in headers), 0)


def _even_rows(lines: list[str], separator: str) -> int:
    """How many of ``lines`` have the usual number of cells, if that is more than one."""
    try:
        width, count = _usual_width(list(_split(lines, separator)))
    except csv.Error:  # Under the wrong separator, a wide row is one cell that is too long.
        return 0
    return count if width > 1 else 0


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the later rows, below any title."""
    return next(iter(Counter(len(cells) for _, cells in reversed(rows)).most_common(1)), (0, 0))


def _squeeze(line: str) -> str:
    return "" if line.lstrip().startswith("#") else " ".join(line.split())


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(map(_squeeze, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


@contextmanager
def _text(path: Path, source: Path | bytes) -> Iterator[IO[str]]:
    binary = BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    try:
        with TextIOWrapper(binary, encoding="utf-8-sig", newline="\n") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is text, but not UTF-8; save it in that encoding") from error
    except csv.Error as error:
        cause = "a quote is left open, or its lines do not end in LF or CRLF"
        raise InputError(f"{path} is not a table: {cause}; mend that") from error


def _unpacked(path: Path) -> Path | bytes:
    name = path.name.lower()
    try:
        if name.endswith((".tar", ".tar.gz", ".tgz")):
            return _only_member(path)
        if not name.endswith(".gz"):
            return path
        with gzip.open(path) as file:
            # Seeking unpacks without keeping, so too large a content costs no memory.
            most = limits.most_unpacked(path, limits.PACKED_TEXT_BYTES)
            _check_unpacked(path, file.seek(most + 1))
            file.seek(0)
            return file.read()
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"{path} is a damaged archive ({first_line(error)}); pack it again") from error


def _check_unpacked(path: Path, size: int) -> None:
    if size > (most := limits.most_unpacked(path, limits.PACKED_TEXT_BYTES)):
        raise InputError(f"{path} unpacks to over the limit of {most:,} bytes; unpack it, and name the plain file")


def _only_member(path: Path) -> bytes:
    def files(archive: tarfile.TarFile) -> Iterator[bytes]:
        for member in archive:
            _check_unpacked(path, member.offset_data + member.size)
            if member.isfile() and not Path(member.name).name.startswith(".") and (file := archive.extractfile(member)):
                yield file.read()

    with tarfile.open(path) as archive:
        contents = list(islice(files(archive), 2))
    if len(contents) != 1:
        raise InputError(f"{path} must hold exactly one file; unpack it and name the one to read")
    return contents[0]
