"""Runs the benchmarks, prints each ratio beside its target, and with ``--write`` updates ``docs/speed.md``."""

import argparse
import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

GROUPS = (
    "scoring",
    "network",
    "experts",
    "searching",
    "counting",
    "commands",
    "scale",
    "clustering",
    "ijb",
    "reading",
    "cuda",
)
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"


def main() -> None:
    """Exits with 1 if a required ratio is missed."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="group", help=f"any of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--write", action="store_true", help="rewrite the table in docs/speed.md")
    options = parser.parse_args()
    if strays := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group {min(strays)}")
    if options.write and options.groups:
        parser.error("--write needs all the groups, so that the table is of one run")
    # These pin OpenBLAS to an older kernel, which would slow NumPy and FAISS unfairly. They are read at import.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    from benchmarks.harness import HEADER, hardware

    print(hardware(), "", *HEADER, sep="\n")
    lines, met = [hardware(), "", "| job | ours | peer | its figure | ratio |", "|---|--:|---|--:|--:|"], True
    for group in options.groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            for row in import_module(f"benchmarks.{group}").rows(Path(folder)):
                lines.append(row.for_the_manual)
                met &= row.met
                print(row, flush=True)
    if options.write:
        table = "\n".join(lines)
        PAGE.write_text(
            re.sub(r"(?s)(?<=<!-- table -->\n).*(?=<!-- end -->)", lambda _: table + "\n", PAGE.read_text("utf-8")),
            "utf-8",
        )
    sys.exit(not met)


main()
