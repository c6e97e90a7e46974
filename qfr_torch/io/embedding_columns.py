"""Which columns of a table are the embedding."""

import re
from itertools import groupby

from qfr_torch.base.errors import InputError
from qfr_torch.io.columns import Column, Kind
from qfr_torch.io.keyed_arrays import SHORTEST_EMBEDDING, likeliest_lists
from qfr_torch.io.roles import Roles

_EMBEDDING = re.compile(r"embeddings?_?(\d*)")
_NUMBERED = re.compile(r"(.*?)\d+(\.0)?\W?")
_OF_A_VECTOR = re.compile(r"(|[defvxz]|emb|embed|enc|encoding|vec|vector|dim|feat|rep|col|column|face)[\W_]?")
_LONG_RUN = 32
"""Fewer numbered columns, such as q1 to q8, may be quality measures, unless their title is that of a vector."""


def take_embedding(roles: Roles) -> tuple[list[Column], bool]:
    """The embedding's columns in order, if there are any, and whether their titles said so.

    Otherwise it is one run of numbered or untitled numeric columns, or a list in a cell.
    """
    if "embedding" not in roles.taken and (titled := _titled(roles)):
        roles.taken["embedding"] = titled
        return titled, True
    if "embedding" not in roles.taken:
        free = [column for column in roles.free if not column.key.startswith("feature")]
        lists = likeliest_lists(free, lambda column: len(re.findall(r"[-+.\de]*\d", column.first[0])))
        if candidates := [[column] for column in lists] + _runs(free):
            roles.take("embedding", roles.only("embedding", candidates))
        elif len(marked := [each for each in roles.free if re.fullmatch(r"features?_?\d+", each.key)]) >= _LONG_RUN:
            ends = f"{marked[0].key}..{marked[-1].key}"
            roles.remark(f"{ends} for quality measures (data.columns.embedding={ends} makes them the embedding)")
    return roles.taken.get("embedding", []), False


def _titled(roles: Roles) -> list[Column]:
    """In the order of their numbers, which a sort by name would have mixed up."""
    found = sorted((int(match[1] or 0), each.place) for each in roles.free if (match := _EMBEDDING.fullmatch(each.key)))
    for expected, (number, _) in enumerate(found, start=min(found[0][0], 1) if found else 0):
        if number != expected:
            fault = f"embedding_{expected} is missing" if number > expected else f"embedding_{number} comes twice"
            raise InputError(f"{roles.path}: the column {fault}; give each dimension one column")
    return [roles.columns[place] for _, place in found]


def _runs(columns: list[Column]) -> list[list[Column]]:
    def stem(column: Column) -> str | None:
        match = _NUMBERED.fullmatch(column.key)
        if column.kind in (Kind.TEXT, Kind.FILE, Kind.LIST):
            return None
        return match[1] if match else None if column.title else "untitled"

    runs = []
    for title, group in groupby(columns, stem):
        run = list(group)
        # Whole numbers at the ends of a run of others are a row's number or its person's.
        real = [place for place, column in enumerate(run) if column.kind is Kind.REAL]
        if title in ("", "untitled") and len(real) >= len(run) - 3 > 0:
            run = run[real[0] : real[-1] + 1]
        shortest = SHORTEST_EMBEDDING if title == "untitled" or _OF_A_VECTOR.fullmatch(title or "") else _LONG_RUN
        if title is not None and len(run) >= shortest:
            runs.append(run)
    return runs
