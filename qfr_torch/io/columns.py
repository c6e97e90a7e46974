"""What a column holds, judged from its first cells."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from qfr_torch.data.names import PHOTO_SUFFIXES

ABSENT = ("", "na", "n/a", "#n/a", "null", "none", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
GENUINE = ("1", "1.0", "+1", "target", "tgt", "genuine", "true", "yes", "y", "same", "match", "mated", "positive")
IMPOSTOR = (
    *("0", "0.0", "-1", "-1.0", "nontarget", "non-target", "imp", "impostor", "imposter", "false", "no", "n"),
    *("different", "diff", "mismatch", "nonmatch", "non-match", "no_match", "nonmated", "non-mated", "negative"),
)
FRACTION = re.compile(r"[-+]?\d+[.,]\d+(e[-+]?\d+)?", re.I)
_DIGITS = r"[-−+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"{_DIGITS}|[-+]?(nan|inf(inity)?)", re.I)
QUANTITY = re.compile(rf"({_DIGITS})\s*(%|°|px|pixels?|[mc]?m|deg(?:rees?)?|rad|db|m?s|lu?x|[km]b|dpi|)", re.I)
_LIST = re.compile(r"(\w+\()?[\[({]+\s*(np\.\w+\()?[-+.\d].*|([-+.\de]+[ ,;|]+){3,}[-+.\de]+", re.I | re.S)
_HEADING = re.compile(
    r"((file|image|img|photo|face|path|name|subject|person|identity|label|class|id|template|probe|gallery|query|test"
    r"|enroll?|ref|reference|left|right|first|second|other)[-_ ]?)+[12abxy]?",
    re.I,
)


class Kind(Enum):
    """What most of a column's first cells are."""

    EMPTY = "nothing"
    LABEL = "words or numbers for genuine and impostor"
    WHOLE = "whole numbers"
    REAL = "other numbers"
    QUANTITY = "numbers with a unit"
    LIST = "lists of numbers"
    FILE = "names of files"
    TEXT = "other text"


@dataclass(frozen=True)
class Column:
    """A column of a table, or an array among several.

    Attributes:
        place: Its number, from 0.
        title: As its header spells it; empty if there is none.
        first: Its first cells that are not absent.
    """

    place: int
    title: str
    kind: Kind
    first: Sequence[str] = ()

    @property
    def key(self) -> str:
        return as_key(self.title)

    @property
    def numeric(self) -> bool:
        """Whether it holds plain numbers."""
        return self.kind in (Kind.WHOLE, Kind.REAL) or (self.kind is Kind.LABEL and is_number(self.first[0]))


def as_key(title: str) -> str:
    """A column's title in lower case, with underscores for blanks and hyphens."""
    return re.sub(r"[\s-]+", "_", title.lower())


def is_number(cell: str) -> bool:
    """Whether ``cell`` spells a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def as_number(cell: str) -> float:
    """The value of a ``cell`` that :func:`is_number`."""
    return float(cell.replace(",", ".").replace("−", "-"))


def is_absent(cell: str) -> bool:
    """Whether ``cell`` says, in a column of numbers, that there is none."""
    return cell.lower() in ABSENT


def is_label(cell: str) -> bool:
    """Whether ``cell`` says that a pair is genuine, or that it is not."""
    return cell.lower() in GENUINE or cell.lower() in IMPOSTOR


def column_of(place: int, title: str, cells: Sequence[str]) -> Column:
    """The column that begins with ``cells``. A few odd ones do not change its kind, so that reading can name them."""
    present = [cell for cell in cells if not is_absent(cell)]
    counts, most = Counter(map(_kind, present)), len(present) / 2
    if not present:
        kind = Kind.EMPTY
    elif sum(map(is_label, present)) >= 0.9 * len(present) and not counts[Kind.REAL]:
        kind = Kind.LABEL
    elif counts[Kind.WHOLE] + counts[Kind.REAL] + counts[Kind.QUANTITY] >= most:
        kind = next(kind for kind in (Kind.QUANTITY, Kind.REAL, Kind.WHOLE) if counts[kind])
    else:
        kind = next((kind for kind in (Kind.LIST, Kind.FILE) if counts[kind] >= most), Kind.TEXT)
    return Column(place, title, kind, present)


def is_header(top: Sequence[str], below: Sequence[Column]) -> bool:
    """Whether the row ``top`` names the columns ``below`` it, rather than being the first of their rows."""
    numbers = [cell for cell in top if is_number(cell)]
    if len(numbers) >= 4 and (first := as_number(numbers[0])) in (0, 1):
        return all(as_number(cell) == first + step for step, cell in enumerate(numbers))
    typed = [cell for cell, column in zip(top, below, strict=True) if column.kind is not Kind.TEXT]
    if numbers or is_absent(top[-1]) or any(_kind(cell) in (Kind.LIST, Kind.FILE) for cell in typed):
        return False
    words = [(cell, column) for cell, column in zip(top, below, strict=True) if not column.numeric]
    labelled = any(is_label(cell) and column.kind in (Kind.LABEL, Kind.EMPTY) for cell, column in words)
    if labelled and not any(map(_HEADING.fullmatch, top)) and not any(column.kind is Kind.REAL for column in below):
        return False
    if any(column.kind not in (Kind.TEXT, Kind.EMPTY) for column in below):
        return True
    # Images may be called img1 and img2 too, but then so are those below.
    return any(
        _HEADING.fullmatch(cell) and not any(re.sub(r"\d", "", each) == cell[:-1] for each in column.first)
        for cell, column in zip(top, below, strict=True)
    )


def _kind(cell: str) -> Kind:
    if is_number(cell):
        return Kind.WHOLE if as_number(cell).is_integer() else Kind.REAL
    if QUANTITY.fullmatch(cell):
        return Kind.QUANTITY
    if _LIST.fullmatch(cell[:200].rstrip(" ,;|")):
        return Kind.LIST
    return Kind.FILE if "/" in cell or "\\" in cell or cell.lower().endswith(PHOTO_SUFFIXES) else Kind.TEXT
