"""More quality measures for samples, from a table that names the images, such as OFIQ's."""

from pathlib import Path

import numpy as np
import torch

from qfr_torch.base.errors import InputError, quoted, some
from qfr_torch.data.names import PHOTO_SUFFIXES, find
from qfr_torch.data.samples import Samples, composed
from qfr_torch.io.columns import Kind
from qfr_torch.io.ijb import is_landmark_list, read_landmark_list
from qfr_torch.io.measure_columns import feature_name, measure_columns, plain_numbers, remark_on_dropped
from qfr_torch.io.roles import Roles
from qfr_torch.io.sample_tables import open_image_table
from qfr_torch.io.tables import Table

_OFIQ_SUFFIX = ".scalar"
_OFIQ_FAILED = -1


def join_features(samples: Samples, path: Path) -> Samples:
    """``samples`` with the table's numeric columns as features, in place of any of the same names.

    The table may hold more images than ``samples``. A failure to acquire needs no row in it.
    """
    table = open_image_table(path)
    listed = read_landmark_list(table) if is_landmark_list(table) else _measures(table)
    assert listed.features is not None
    both = samples.subjects is not None and listed.subjects is not None
    shared = both and any(len(np.unique(each.names)) < len(each) for each in (samples, listed))
    wanted, known = (_with_folders(each) if shared else each.names for each in (samples, listed))
    rows = find(wanted, known, str(path))
    if (absent := rows < 0).any() and (unlisted := samples.names[absent & ~samples.failed.numpy()]).size:
        raise InputError(
            f"{path} has no row for {some(unlisted, 3)}, only for {some(listed.names, 3)}; add one for each image"
        )
    _require_own_rows(samples, rows, path)
    values = listed.features[rows].masked_fill(torch.from_numpy(absent)[:, None], torch.nan)
    return samples.with_features(values, listed.feature_names)


def _measures(table: Table) -> Samples:
    roles = Roles(table.path, table.columns(header=True), (), None)
    roles.titled("name", "name", "filename", "path", "names", "image", "file")
    key = roles.guessed("name", lambda free: [each for each in free if each.kind is Kind.FILE])
    if key is None or key.key.endswith(PHOTO_SUFFIXES):
        raise InputError(f"{table.path} has no column 'name' among {some(table.header, 4)}; add a header with one")
    subject = roles.titled("subject", "subject", "subjects")
    ofiq = [column for column in roles.free if column.key.endswith(_OFIQ_SUFFIX)]
    columns = ofiq or measure_columns(table, roles.free)
    names = [feature_name(column).removesuffix(_OFIQ_SUFFIX) for column in columns]
    cells = table.read(plain_numbers(columns))
    values = cells.matrix([column.place for column in columns])
    if not len(set(names)) == values.shape[1] > 0:
        raise InputError(
            f"{table.path} needs one column of numbers for each measure, under its own name; add or rename them"
        )
    if ofiq:
        values[values == _OFIQ_FAILED] = np.nan
    remark_on_dropped(roles, [column for column in roles.free if column not in columns])
    roles.announce()
    subjects = None if subject is None else cells.text(subject.place, blanks=True)
    return Samples(names=cells.text(key.place), subjects=subjects, features=values, feature_names=names)


def _with_folders(samples: Samples) -> np.ndarray:
    """Each name under its subject, for files in which every person has a ``1.jpg``."""
    return np.char.add(np.char.add(samples.column("subjects"), "/"), composed(samples.names))


def _require_own_rows(samples: Samples, rows: np.ndarray, path: Path) -> None:
    """Refuses one row of the table for two different images."""
    order = np.argsort(rows, kind="stable")
    first, second = (side[(np.diff(rows[order]) == 0) & (rows[order][1:] >= 0)] for side in (order[:-1], order[1:]))
    differ = samples.names[first] != samples.names[second]
    if samples.subjects is not None:
        differ |= samples.subjects[first] != samples.subjects[second]
    if samples.embeddings is not None:
        differ |= (samples.embeddings[first].nan_to_num() != samples.embeddings[second].nan_to_num()).any(1).numpy()
    if differ.any():
        raise InputError(
            f"{path} has one row for several images called {quoted(samples.names[second[differ.argmax()]])}; give each "
            "its folder in both files, or give the table a column 'subject'"
        )
