"""The largest inputs that are read, far above real use, so that a damaged file cannot exhaust the machine."""

from pathlib import Path

from qfr_torch.base.errors import InputError

IMAGE_PIXELS = 170_000_000
TABLE_BYTES = 16 << 30
TABLE_CELLS = 2_000_000_000
TABLE_COLUMNS = 100_000
HISTOGRAM_SCORES = 20_000_000
"""Each becomes a trial of its own, of about forty bytes."""
ARCHIVE_BYTES, PACKED_TEXT_BYTES = 16 << 30, 512 << 20
"""What compressed arrays, and compressed text, may unpack to. An uncompressed array is mapped, and has no limit."""
_SMALL, _RATIO = 64 << 20, 100
"""Beyond a small size, no real data shrinks to a hundredth."""
_LONGEST_TEXT, _USUAL_TEXT, _PADDING = 1024, 256, 2**26


def check_limit(path: Path, amount: int, limit: int, unit: str, remedy: str = "split it") -> None:
    """Refuses ``path`` if it holds more than ``limit`` of ``unit``."""
    if amount > limit:
        raise InputError(f"{path}: {amount:,} {unit} are over the limit of {limit:,}; {remedy}")


def most_unpacked(path: Path, limit: int) -> int:
    """How many bytes the compressed file ``path`` may unpack to, where no such file may exceed ``limit``."""
    return min(limit, max(_SMALL, _RATIO * path.stat().st_size))


def longest_text(rows: int) -> int:
    """How many characters a name may have among so many ``rows``, each of which takes the room of the longest."""
    return max(_USUAL_TEXT, min(_LONGEST_TEXT, _PADDING // max(rows, 1)))
