"""The largest inputs that are read, far above real use, so that a damaged file cannot exhaust the machine."""

from pathlib import Path

from qfr_torch.base.errors import InputError

IMAGE_PIXELS = 170_000_000
TABLE_BYTES = 16 << 30
TABLE_CELLS = 2_000_000_000
TABLE_COLUMNS = 100_000
ARCHIVE_BYTES = 16 << 30
"""What a compressed file may unpack to. An uncompressed array is mapped into memory, and has no limit."""


def check_limit(path: Path, amount: int, limit: int, unit: str, remedy: str = "split it") -> None:
    """Refuses ``path`` if it holds more than ``limit`` of ``unit``."""
    if amount > limit:
        raise InputError(f"{path}: {amount:,} {unit} are over the limit of {limit:,}; {remedy}")
