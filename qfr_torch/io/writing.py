"""Tables for people to open, in which a name is never run as a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from torch import Tensor

from qfr_torch.base.files import PathLike, atomic
from qfr_torch.data.samples import Samples

# Names that already begin with the guard get one more, so that taking one off always restores the name.
_FORMULA = r"('*[=+\-@\t\r])"


def write_table(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Writes ``columns`` of equal length as a CSV file, whole or not at all. NaN is an empty cell."""
    header = _guarded(pl.Series(list(columns), dtype=pl.String))
    frame = pl.DataFrame({name: _cells(values) for name, values in zip(header, columns.values(), strict=True)})
    with atomic(path) as draft:
        frame.write_csv(draft)


def box_columns(faces: Samples) -> dict[str, np.ndarray]:
    """The columns that say in which photo each of ``faces`` is, and where, if they come from photos."""
    if np.shape(boxes := faces.extra.get("box", ()))[1:] != (4,):
        return {}
    sides = dict(zip(("left", "top", "width", "height"), np.round(boxes, 1).T, strict=True))
    return {"photo": faces.extra.get("photo", faces.names), **sides}


def unguarded(text: pl.Series) -> pl.Series:
    """``text`` without the apostrophes by which :func:`write_table` keeps it from being a formula."""
    return text.str.replace(f"^'{_FORMULA}", "$1")


def _guarded(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^{_FORMULA}", "'$1")


def _cells(values: Any) -> pl.Series:
    array = values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
    if array.dtype.kind in "biuf":
        return pl.Series(array.astype(np.float32) if array.dtype == np.float16 else array, nan_to_null=True)
    # As NumPy's own text, every cell of objects would take the room of the longest.
    text = list(map(str, array)) if array.dtype == object else array.astype(str, copy=False)
    return _guarded(pl.Series(text, dtype=pl.String)).replace("", None)
