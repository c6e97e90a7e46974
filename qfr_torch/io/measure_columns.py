"""Which columns of a table are quality measures."""

import re

from qfr_torch.base.errors import some
from qfr_torch.io.columns import Column, Kind
from qfr_torch.io.roles import Roles
from qfr_torch.io.tables import Table

TEXT_ROLES = {
    "subject": "subjects",
    "name": "names",
    "fold": "folds",
    "group": "groups",
    "role": "roles",
    "template": "templates",
    "media": "media",
}
"""The column of ``Samples`` that each role gives. Either word is its title."""
TITLES = {*TEXT_ROLES, *TEXT_ROLES.values(), "medium", "path"}
_IDENTIFIER = re.compile(
    r"|(.*_)?(id|idx|index|number|no\.?)|#|nr|row|person|identity|label|class|unnamed:_0|__index_level_0__|embedding.*"
)


def measure_columns(table: Table, columns: list[Column]) -> list[Column]:
    """Those of ``columns`` that hold numbers, or TRUE and FALSE, leaving out identifiers and row numbers.

    In a table sorted by person those would tell a model who is who, which it would take for quality.
    """
    return [
        column
        for column in columns
        if column.key not in TITLES
        and not _IDENTIFIER.fullmatch(column.key)
        and (table.is_numeric(column.place) or column.kind is Kind.QUANTITY or _holds_truths(column))
    ]


def plain_numbers(columns: list[Column]) -> list[int]:
    """The places of those ``columns`` of measures that a table's own parser is to read as numbers."""
    return [column.place for column in columns if column.kind is not Kind.QUANTITY and not _holds_truths(column)]


def feature_name(column: Column) -> str:
    """The name of the feature in ``column``, without the prefix that may mark it as one."""
    return column.key.removeprefix("feature_")


def remark_on_dropped(roles: Roles, others: list[Column]) -> None:
    """Names any of the ``others`` columns, which are no measures, that have some numbers in them."""
    partly = [
        each.title
        for each in others
        if each.kind is Kind.TEXT and any(re.match(r"[-+<>~]?\.?\d", cell) for cell in each.first)
    ]
    if partly:
        roles.remark(f"{some(partly)} for text and not for measures, since most of their cells are not numbers")


def _holds_truths(column: Column) -> bool:
    return column.kind is Kind.LABEL and column.first[0].lower() in ("true", "false")
