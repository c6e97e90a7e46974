"""More quality measures for samples, from a table that names the images, such as OFIQ's."""

from pathlib import Path

import numpy as np
import torch

from qfr_torch.base.errors import InputError, some
from qfr_torch.data.names import find
from qfr_torch.data.samples import Samples
from qfr_torch.io.sample_tables import feature_name, measure_columns, open_image_table

_OFIQ_SUFFIX = ".scalar"
_OFIQ_FAILED = -1


def join_features(samples: Samples, path: Path) -> Samples:
    """``samples`` with the table's numeric columns as features, in place of any of the same names.

    The table may hold more images than ``samples``. A failure to acquire needs no row in it.
    """
    table = open_image_table(path)
    key = table.require("name", "filename", "path", "names", "image", "file")
    ofiq = [column for column, name in enumerate(table.keys) if name.endswith(_OFIQ_SUFFIX)]
    columns = ofiq or [column for column in measure_columns(table) if column != key]
    names = [feature_name(table, column).removesuffix(_OFIQ_SUFFIX) for column in columns]
    cells = table.read(columns)
    values = cells.matrix(columns)
    if not len(set(names)) == values.shape[1] > 0:
        raise InputError(f"{path} needs one column of numbers for each measure, under its own name; add or rename them")
    if ofiq:
        values[values == _OFIQ_FAILED] = np.nan

    listed = cells.text(key)
    rows = find(samples.names, listed, str(path))
    if (absent := rows < 0).any() and (unlisted := samples.names[absent & ~samples.failed.numpy()]).size:
        raise InputError(
            f"{path} has no row for {some(unlisted, 3)}, only for {some(listed, 3)}; add one for each image"
        )
    return samples.with_features(torch.from_numpy(np.where(absent[:, None], np.nan, values[rows])), names)
