"""Samples from arrays under any names, as an ``.npz``, a ``.pt`` or a JSON file holds them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from qfr_torch.base.errors import InputError, some
from qfr_torch.data.samples import NUMERIC, TEXT, Samples
from qfr_torch.io.columns import Column, Kind, column_of
from qfr_torch.io.roles import Choices, Roles
from qfr_torch.io.subjects import PERSON, guess_subject, with_people_in_names

SAMPLE_ROLES = {
    "embedding": "embeddings",
    "name": "names",
    "subject": "subjects",
    "template": "templates",
    "media": "media",
}
"""The column of :class:`Samples` that each role gives."""
SHORTEST_EMBEDDING = 4
_WIDEST_FEATURES = 64


def from_arrays(
    path: Path, arrays: dict[str, np.ndarray], choices: Choices | None, names_tell: bool = False
) -> Samples:
    """Keys that are columns of :class:`Samples` are those, and other arrays of as many rows go to ``extra``.

    Where ``embeddings`` or ``subjects`` is missing, another array may be taken for it. With ``names_tell``, people may
    be read from the names even beside ``embeddings``.
    """
    about = {key: arrays.pop(key).astype(str).ravel() for key in ("feature_names", "embedder") if key in arrays}
    arrays = {
        key: values if key in NUMERIC and key != "embeddings" else _squeezed(values, key)
        for key, values in arrays.items()
    }
    roles = Roles(path, [_column(place, *each) for place, each in enumerate(arrays.items())], SAMPLE_ROLES, choices)
    own_names = {key: role for role, key in SAMPLE_ROLES.items()}
    for key in (*NUMERIC, *TEXT):
        roles.titled(own_names.get(key, key), key)
    foreign = "embeddings" not in arrays and "embedder" not in about
    if foreign and not roles.guessed(
        "embedding", lambda free: likeliest_lists(free, lambda each: arrays[each.title].shape[1])
    ):
        foreign = False
        if np.shape(arrays.get("features", ()))[1:] >= (_WIDEST_FEATURES,) and "feature_names" not in about:
            roles.remark("'features' for quality measures (data.columns.embedding=features makes them the embedding)")
    columns: dict[str, Any] = {
        SAMPLE_ROLES.get(role, role): arrays[each[0].title] for role, each in roles.taken.items() if each
    }
    if not columns:
        raise InputError(
            f"{path} has no array of embeddings, nor a key such as 'subjects', among [{some(arrays)}]; rename them"
        )
    rows = columns.get("embeddings", next(iter(columns.values()))).shape[:1]
    others = [column for column in roles.free if arrays[column.title].shape[:1] == rows != ()]
    samples = checked(
        path, **columns, feature_names=about.get("feature_names"), embedder=" ".join(about.get("embedder", ())) or None
    )

    if samples.embeddings is not None and "embedder" not in about:
        flat = [column for column in others if arrays[column.title].ndim == 1 and column.kind is not Kind.REAL]
        candidates = [each for each in flat if foreign or PERSON.fullmatch(each.key)] + roles.taken.get("name", [])
        if subject := guess_subject(roles, samples, candidates, lambda each: arrays[each.title], foreign):
            samples = samples.replace(subjects=arrays[subject.title])
        files = [each for each in flat if each.kind is Kind.FILE and each != subject]
        if (foreign or names_tell or files) and (name := roles.guessed("name", lambda _: files[:1])):
            samples = samples.replace(names=arrays[name.title])
            samples = with_people_in_names(roles, samples, samples.names, foreign or names_tell)
    roles.announce()
    return samples.replace(extra={column.title: arrays[column.title] for column in others if column in roles.free})


def likeliest_lists(columns: list[Column], length: Callable[[Column], int]) -> list[Column]:
    """The ``columns`` of lists that could be embeddings, by the ``length`` of each. Boxes and landmarks are short."""
    lists = [column for column in columns if column.kind is Kind.LIST]
    longest = max(map(length, lists), default=0)
    return [column for column in lists if length(column) > SHORTEST_EMBEDDING and (length(column) > 16 or longest < 32)]


def checked(path: Path, **columns: Any) -> Samples:
    """The samples of these ``columns``, whose faults are put down to ``path``."""
    try:
        return Samples(**columns)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _squeezed(values: np.ndarray, key: str) -> np.ndarray:
    """Without the axes that a batch of one image leaves, as in N × 1 × d. One-hot labels become numbers."""
    if key != "embeddings" and _is_one_hot(values):
        return values.argmax(1)
    if values.ndim > 2 or (values.ndim == 2 and key != "embeddings"):
        return values.reshape(len(values), *(size for size in values.shape[1:] if size != 1))
    return values


def _is_one_hot(values: np.ndarray) -> bool:
    numbers = values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf"
    return numbers and bool(np.isin(values[:100], (0, 1)).all() and (values[:100].sum(1) == 1).all())


def _column(place: int, key: str, values: np.ndarray) -> Column:
    if values.ndim != 1:
        return Column(place, key, Kind.LIST if values.ndim == 2 and values.dtype.kind in "fi" else Kind.EMPTY)
    return column_of(place, key, [str(value) for value in values[:50].tolist()])
