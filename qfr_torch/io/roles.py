"""Deciding which column is which. Samples, scores and trial lists are all read through this."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from qfr_torch.base.errors import InputError, Note, quoted, unknown
from qfr_torch.io.columns import Column, as_key

Choices = Mapping[str, Any]
"""The user's column for some roles: a title, a number from 1, a range ``FIRST..LAST``, or ``none``."""
Guess = Callable[[list[Column]], list[Column]]
"""Those of the free columns that could have a role, by what they hold."""

ROLES = ("embedding", "name", "subject", "template", "media", "score", "label", "genuine", "probe", "gallery", "fold")
"""``genuine`` is no column, but the label's value for a genuine pair."""


class Roles:
    """Gives each role its column: the one that the user names, else the one with its title, else the one that fits.

    Args:
        roles: Those that this file may have. The user's ``choices`` of any others are for another file.
        option: The option that holds those choices, for messages.

    Attributes:
        taken: The columns of each role so far.
    """

    def __init__(
        self,
        path: Path,
        columns: Sequence[Column],
        roles: Collection[str],
        choices: Choices | None,
        option: str = "data.columns",
    ) -> None:
        self.path, self.columns, self.option = path, columns, option
        self.choices = {role: str(choice) for role, choice in (choices or {}).items() if choice is not None}
        if strays := self.choices.keys() - set(ROLES):
            raise unknown(f"role in {option}:", min(strays), ROLES)
        self.taken = {role: self._chosen(choice) for role, choice in self.choices.items() if role in roles}
        self._judged: list[str] = []

    @property
    def free(self) -> list[Column]:
        """The columns that have no role yet."""
        places = {column.place for columns in self.taken.values() for column in columns}
        return [column for column in self.columns if column.place not in places]

    def titled(self, role: str, *titles: str) -> Column | None:
        """The column that ``role`` has already, or else the one with the first of ``titles`` that any has."""
        if role not in self.taken:
            free = self.free
            for title in titles:
                if len(found := [column for column in free if column.key == title]) > 1:
                    raise InputError(f"{self.path}: {len(found)} columns are called {title!r}; rename all but one")
                if found:
                    self.taken[role] = found
                    break
        return next(iter(self.taken.get(role, ())), None)

    def guessed(self, role: str, guess: Guess) -> Column | None:
        """The column that ``role`` has already, or else the only one that fits. Several are refused."""
        if role not in self.taken and (found := guess(self.free)):
            self.take(role, self.only(role, [[column] for column in found]))
        return self.titled(role)

    def only(self, role: str, candidates: Sequence[Sequence[Column]]) -> Sequence[Column]:
        """The one of ``candidates``, each a column or a run of them, that there is."""
        if len(candidates) > 1:
            shown = " or ".join(map(_described, candidates[:3])) + " or others" * (len(candidates) > 3)
            ends = [column.key or str(column.place + 1) for column in (candidates[0][0], candidates[0][-1])]
            example = "..".join(dict.fromkeys(ends))[:40]
            raise InputError(
                f"{self.path}: the {role} could be {shown}; say which, as in {self.option}.{role}={example}"
            )
        return candidates[0]

    def take(self, role: str, columns: Sequence[Column]) -> None:
        """Gives ``role`` these ``columns`` for what they hold, which :meth:`announce` will say."""
        self.taken[role] = list(columns)
        self.remark(f"{_described(columns)} for the {role}")

    def remark(self, taken: str) -> None:
        """Adds to what :meth:`announce` says was ``taken``."""
        self._judged.append(taken)

    def announce(self) -> None:
        """Says in one line what was taken for what, if anything was judged by its content."""
        if self._judged:
            warnings.warn(f"{self.path}: took {', '.join(self._judged)}", Note, stacklevel=1)

    def _chosen(self, choice: str) -> list[Column]:
        if choice.lower() == "none":
            return []
        first, _, last = choice.partition("..")
        return list(self.columns[self._place(first) : self._place(last or first) + 1])

    def _place(self, choice: str) -> int:
        keys = [column.key for column in self.columns]
        if as_key(choice) in keys:
            return keys.index(as_key(choice))
        if choice.isdecimal() and 1 <= int(choice) <= len(keys):
            return int(choice) - 1
        raise unknown(f"column of {self.path}:", choice, [key or str(place + 1) for place, key in enumerate(keys)])


def _described(columns: Sequence[Column]) -> str:
    first, last = (
        quoted(column.title[:40]) if column.title else str(column.place + 1) for column in (columns[0], columns[-1])
    )
    return f"column {first}" if len(columns) == 1 else f"columns {first} to {last}"
