"""Tables with one row a pair, which hold any of two names, a label, a score and a fold, in any order."""

import re

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError, quoted, some
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.io.cells import Cells
from qfr_torch.io.columns import GENUINE, IMPOSTOR, Column, Kind, as_number, is_number
from qfr_torch.io.roles import Choices, Roles
from qfr_torch.io.tables import Table

Names = tuple[np.ndarray, np.ndarray]
"""The distinct names on one side of the pairs, and each pair's place among them."""

_TITLES = {
    "score": ("score", "scores"),
    "probe": ("probe",),
    "gallery": ("gallery",),
    "label": ("label", "genuine", "target"),
    "fold": ("fold", "folds"),
}
_NEGATED = re.compile(r"impost|diff|mismatch|(^|_)(non?|not)_?(target|match|mated|same|genuine)")
_USUAL_ORDERS = (["label", "score"], ["probe", "gallery"], ["label", "probe", "gallery"], ["probe", "gallery", "label"])
"""Those of bob, VoxCeleb and Kaldi, which need no remark."""


class PairTable:
    """A ``table`` of pairs, with a score for each if ``scored``, whose columns get their roles as it is read.

    Attributes:
        score, label: Their columns, if it has them.
        others: The columns that are left to name the pair's two sides.
    """

    def __init__(self, table: Table, scored: bool, choices: Choices | None, option: str = "data.columns") -> None:
        self.header = table.has_header or bool({"score", "probe", "gallery"} & set(table.keys))
        self.roles = roles = Roles(table.path, table.columns(self.header), _TITLES, choices, option)
        for role, titles in _TITLES.items():
            roles.titled(role, *titles)
        self.score = roles.guessed("score", _scores) if scored else None
        if scored and self.score is None:
            raise InputError(f"{table.path} is no known form of scores, as none of {some(table.header, 4)} is a number")
        plain = [self.score.place] if self.score and self.score.kind is not Kind.QUANTITY else []
        self.cells = table.read(plain, header=self.header)
        if roles.free and len(roles.columns) > 2 and self._counts_rows(roles.free[0]):
            roles.taken["row"] = roles.free[:1]
        self.label = roles.guessed("label", self._labels)

    @property
    def others(self) -> list[Column]:
        return self.roles.free

    def comparisons(self) -> Comparisons:
        """The pairs: by name if two columns name them, and else only with their labels."""
        roles, cells, sides = self.roles, self.cells, self._sides()
        labels = None if self.label is None else read_labels(cells, self.label.place, roles)
        scores = None if self.score is None else cells.numbers(self.score.place)
        fold = roles.titled("fold")
        folds = None if fold is None else torch.from_numpy(cells.coded(fold.place)[1])
        if (
            self.header
            or sorted(roles.taken, key=self._place) not in _USUAL_ORDERS
            or any(side.numeric for side in sides)
        ):
            roles.announce()
        if sides:
            return listed(cells.coded(sides[0].place), cells.coded(sides[1].place), labels, scores, folds)
        assert scores is not None
        return Comparisons(torch.from_numpy(scores), labels=labels, folds=folds)

    def _place(self, role: str) -> int:
        return min((column.place for column in self.roles.taken[role]), default=-1)

    def _sides(self) -> list[Column]:
        roles = self.roles
        missing = [role for role in ("probe", "gallery") if role not in roles.taken]
        names = [column for column in self.others if column.kind not in (Kind.REAL, Kind.EMPTY)]
        if len(names) > len(missing):
            roles.guessed("fold", self._folds)
            names = [column for column in names if column in roles.free]
        if len(names) > len(missing):
            names = [column for column in names if column.kind is Kind.FILE] or names
        if len(names) == len(missing):
            for role, column in zip(missing, names, strict=True):
                roles.take(role, [column])
        elif missing and not (self.score and self.label):
            if len(names) > len(missing):
                roles.only(missing[0], [[column] for column in names])
            needs = "a label, or the names of two images" if self.score else "the names of two images"
            raise InputError(
                f"{roles.path} is no known {'form of scores' if self.score else 'trial list'}; each row needs {needs}, "
                f"and {roles.option}.probe= and the like say which column is which"
            )
        sides = [column for role in ("probe", "gallery") for column in roles.taken.get(role, [])]
        return sides if len(sides) == 2 else []

    def _folds(self, free: list[Column]) -> list[Column]:
        """Any untitled column, or one called ``split``, of a few whole numbers that each come about as often."""
        numbered = [
            each for each in free if each.numeric and each.kind is not Kind.REAL and each.key in ("", "split", "cv")
        ]
        counts = [np.bincount(self.cells.coded(each.place, blanks=True)[1]) for each in numbered]
        return [
            each
            for each, own in zip(numbered, counts, strict=True)
            if 1 < len(own) <= 20 and own.max() <= 2 * own.min() > 2
        ]

    def _counts_rows(self, column: Column) -> bool:
        return self.header and column.numeric and column.key in ("", "unnamed:_0", "index", "id", "pair", "pair_id")

    def _labels(self, free: list[Column]) -> list[Column]:
        """The columns most like a label. Images may be named 0 and 1 too, so every row is looked at."""
        # In the tables that qfr score writes, these two are its decisions.
        decisions = ("match", "outcome") if {"probe", "gallery"} <= {each.key for each in self.roles.columns} else ()
        free = [column for column in free if column.kind is not Kind.REAL and column.key not in decisions]
        two_labels = self.header and self.score is not None and all(column.kind is Kind.LABEL for column in free)
        if len(free) + len(self.roles.taken.keys() & {"probe", "gallery"}) == 2 and not two_labels:
            return []
        if len(free) == 1 and not self.roles.taken.keys() & {"probe", "gallery"}:
            return free
        ranks = {}
        for column in [column for column in free if column.kind is Kind.LABEL]:
            words, codes = self.cells.coded(column.place, blanks=True)
            shares = [
                np.bincount(codes)[np.isin(np.char.lower(words), known)].sum() / len(codes)
                for known in (GENUINE, IMPOSTOR)
            ]
            if sum(shares) >= 0.9:
                ranks[column.place] = not (self.header or is_number(column.first[0])), all(shares), len(words) <= 2
        if not ranks and len(free) == 3:
            pairs = [each for each in free if each.kind is Kind.TEXT and len(self.cells.coded(each.place)[0]) == 2]
            return pairs[-1:] if len(self.cells) > 4 else []
        return [column for column in free if ranks and ranks.get(column.place) == max(ranks.values())]


def _scores(free: list[Column]) -> list[Column]:
    """The columns of fractions. Among whole numbers, which may be names too, the score comes last."""
    whole = [each for each in free if each.kind is Kind.WHOLE] or [
        each for each in free if each.numeric or each.kind is Kind.EMPTY
    ]
    return [each for each in free if each.kind in (Kind.REAL, Kind.QUANTITY)] or whole[-1:]


def read_labels(cells: Cells, column: int, roles: Roles) -> Tensor:
    """The mask of the genuine pairs."""
    words, codes = cells.coded(column)
    words = np.array([f"{as_number(word):g}" if is_number(word) else word.lower() for word in words.tolist()])
    if (chosen := roles.choices.get("genuine")) is not None:
        if chosen.lower() not in words or len(set(words)) > 2:
            raise InputError(f"{roles.path}: the label has the values {some(words)}, and not two with {quoted(chosen)}")
        return torch.from_numpy((words == chosen.lower())[codes])
    if _NEGATED.search(title := roles.columns[column].key):
        raise InputError(
            f"{roles.path}: say which of {some(words, 2)} in {quoted(title)} is genuine with {roles.option}.genuine="
        )
    genuine = np.isin(words, GENUINE)
    if not (known := genuine | np.isin(words, IMPOSTOR)).all():
        remedy = "write 1 for genuine, -1 or 0 for impostor"
        if len(words) == 2:
            remedy = f"say which of {some(words)} is genuine with {roles.option}.genuine="
        raise cells.error(known[codes].argmin(), f"column {column + 1} is no label; {remedy}")
    return torch.from_numpy(genuine[codes])


def listed(
    probes: Names, gallery: Names, labels: Tensor | None, scores: np.ndarray | None = None, folds: Tensor | None = None
) -> Comparisons:
    """Named pairs, with whatever else is known of them."""
    pairs = torch.from_numpy(np.stack([probes[1], gallery[1]]))
    given = torch.empty(0, pairs.shape[1], dtype=torch.float64) if scores is None else torch.from_numpy(scores)
    return Comparisons(given, Samples(names=probes[0]), Samples(names=gallery[0]), pairs, labels, folds=folds)
