"""Progress bars that appear only on long work, and only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    """Passes ``items`` through, with a bar labelled ``doing`` once they have taken a second."""
    return tqdm(items, desc=doing, total=total, delay=1, leave=False, disable=None, dynamic_ncols=True)
