"""Samples as a table: one row an image, with its embedding, its quality features or its photo's path."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from qfr_torch.base.errors import InputError, some
from qfr_torch.data.samples import Samples
from qfr_torch.io.folders import photo_names, with_people
from qfr_torch.io.table_files import open_table
from qfr_torch.io.tables import Table

_TEXT = {
    "subjects": ("subject", "subjects"),
    "names": ("name", "names"),
    "folds": ("fold", "folds"),
    "groups": ("group", "groups"),
    "roles": ("role", "roles"),
    "templates": ("template", "templates"),
    "media": ("medium", "media"),
}
_EMBEDDING = re.compile(r"embeddings?_?(\d*)")
_IDENTIFIER = re.compile(
    r"|(.*_)?(id|idx|index|number|no\.?)|#|nr|row|person|identity|label|class|unnamed:_0|__index_level_0__"
)
_FEATURE = re.compile(r"features?(_.+)?")


def open_image_table(path: Path) -> Table:
    """A table with one row an image. Blanks do not part its cells, as names and paths may hold them."""
    return open_table(path, ("name", "subject", "path", "filename", "embedding_0"), "\t;,")


def read_sample_table(path: Path) -> Samples:
    """Reads a table of samples. If it lists photos, ``extra["path"]`` leads to them from the working folder."""
    table = open_image_table(path)
    embedded, photos = _embedding_columns(table), table.find("path")
    if not embedded and photos is None and table.find(*_TEXT["names"], *_TEXT["subjects"]) is None:
        wanted = "'name', 'subject', 'path' or 'embedding_0'"
        raise InputError(f"{path} has no column {wanted} among {some(table.header)}; add a header that names them")
    bare = not embedded and photos is None
    samples = _samples(path, _columns(table, measure_columns(table) if bare else _feature_columns(table)))
    if photos is None or embedded:
        return samples
    files = [PurePosixPath(file.replace("\\", "/")) for file in samples.extra["path"].tolist()]
    listing = samples.replace(extra=samples.extra | {"path": [str(path.parent / file) for file in files]})
    if table.find(*_TEXT["names"]) is None:
        listing = listing.replace(names=photo_names(files))
    return with_people(listing, files) if listing.subjects is None else listing


def join_labels(samples: Samples, path: Path) -> Samples:
    """``samples`` with the columns of the table in ``path``, row for row."""
    table = open_image_table(path)
    if table.find(*_TEXT["names"], *_TEXT["subjects"], "path") is None:
        raise InputError(f"{path} has no column 'subject' or 'name' among {some(table.header)}; add a header")
    columns = _columns(table, _feature_columns(table))
    if (rows := len(_samples(path, columns))) != len(samples):
        raise InputError(f"{path} has {rows:,} rows for {len(samples):,} embeddings; give one row each, in their order")
    return samples.replace(**columns | {"extra": samples.extra | columns["extra"]})


def measure_columns(table: Table) -> list[int]:
    """The numeric columns that are nothing else to a table of samples, leaving out identifiers and row numbers.

    In a table sorted by person those would tell a model who is who, which it would take for quality.
    """
    labels = {key for keys in _TEXT.values() for key in keys}
    return [
        column
        for column, key in enumerate(table.keys)
        if key not in labels
        and not _EMBEDDING.fullmatch(key)
        and not _IDENTIFIER.fullmatch(key)
        and table.is_numeric(column)
    ]


def feature_name(table: Table, column: int) -> str:
    """The name of the feature in ``column``, without the prefix that may mark it as one."""
    return table.keys[column].removeprefix("feature_")


def _samples(path: Path, columns: dict[str, Any]) -> Samples:
    try:
        return Samples(**columns)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _columns(table: Table, features: list[int]) -> dict[str, Any]:
    """The arguments of :class:`Samples` that ``table`` holds."""
    embedded = _embedding_columns(table)
    text = {name: column for name, keys in _TEXT.items() if (column := table.find(*keys)) is not None}
    cells = table.read([*embedded, *features])
    columns: dict[str, Any] = {name: cells.text(column) for name, column in text.items()}
    for name in {"groups", "roles"} & columns.keys():
        columns[name] = np.char.lower(columns[name])
    with np.errstate(over="ignore"):
        if embedded:
            columns["embeddings"] = cells.matrix(embedded).astype(np.float32)
        if features:
            columns["features"] = cells.matrix(features).astype(np.float32)
    if features and columns["features"].shape[1] == len(features):
        columns["feature_names"] = [feature_name(table, column) for column in features]
    taken = {*embedded, *features, *text.values()}
    columns["extra"] = {
        key: cells.text(column, blanks=bool(embedded)) if key == "path" else cells.numbers_or_text(column)
        for column, key in enumerate(table.keys)
        if key and column not in taken
    }
    return columns


def _feature_columns(table: Table) -> list[int]:
    return [column for column, key in enumerate(table.keys) if _FEATURE.fullmatch(key)]


def _embedding_columns(table: Table) -> list[int]:
    """In the order of their numbers, which a sort by name would have mixed up."""
    found = sorted(
        (int(match[1] or 0), column) for column, key in enumerate(table.keys) if (match := _EMBEDDING.fullmatch(key))
    )
    for expected, (number, _) in enumerate(found, start=min(found[0][0], 1) if found else 0):
        if number != expected:
            fault = f"embedding_{expected} is missing" if number > expected else f"embedding_{number} comes twice"
            raise InputError(f"{table.path}: the column {fault}; give each dimension one column")
    return [column for _, column in found]
