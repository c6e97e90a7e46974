"""The findings in words and tables, for the terminal and the page alike."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from unicodedata import east_asian_width

from qfr_torch.metrics.summary import rate_key

Figures = Mapping[str, Mapping[str, Any]]
"""Each method's entry in ``metrics.json``."""


class Table(NamedTuple):
    """Cells of text, whose first column names the rows."""

    header: list[str]
    rows: list[list[str]]


def as_text(table: Table) -> str:
    """``table`` in aligned columns, with numbers to the right."""
    columns: list[list[str]] = []
    for cells in zip(table.header, *table.rows, strict=True):
        # A name must not send the terminal an escape code, or start a line of its own.
        shown = [cell if cell.isprintable() else repr(str(cell))[1:-1] for cell in cells]
        widths = [len(cell) + sum(east_asian_width(letter) in "WF" for letter in cell) for cell in shown]
        widest, numbers = max(widths), columns and all(not cell[:1].isalpha() for cell in cells[1:])
        pads = [" " * (widest - width) for width in widths]
        columns.append([pad + cell if numbers else cell + pad for cell, pad in zip(shown, pads, strict=True)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def percent(rate: float) -> str:
    """A rate that is a round number, such as ``0.1%``."""
    return f"{100 * rate:g}%"


def main_table(methods: Figures, fmr: float) -> Table:
    """Each method's headline figures."""
    return _table(
        methods,
        {
            "EER": lambda each: f"{each['eer']:.4f}",
            "95% interval": lambda each: "{:.4f}–{:.4f}".format(*each["eer_interval"]),
            "EER gain": lambda each: f"{each['gain']['eer']:.0%}",
            f"FNMR at {percent(fmr)}": lambda each: f"{each['fnmr_at_fmr'][rate_key(fmr)]:.4f}",
            **_total_errors("", lambda each: each if "development" in each else {}),
            "Cllr": lambda each: f"{each['cllr']:.3f}",
            "min Cllr": lambda each: f"{each['min_cllr']:.3f}",
            "no score": lambda each: f"{each['failures']:,}" if each["failures"] else "",
        },
    )


def total_error_table(methods: Figures) -> Table:
    """Paper 2's tables: the errors where the threshold was set, and on the test group."""
    development = _total_errors("evaluation ", lambda each: each["development"])
    return _table(methods, development | _total_errors("test ", lambda each: each if "development" in each else {}))


def operating_table(methods: Figures) -> Table:
    """The FNMR at each FMR, and what the threshold that training set for that FMR really gave."""
    rows = []
    for name, figures in methods.items():
        for key, fnmr in figures["fnmr_at_fmr"].items():
            ends, reached = figures["fnmr_intervals"].get(key), figures.get("reached", {}).get(key)
            spread = "{:.4f}–{:.4f}".format(*ends) if ends else ""
            real = [f"{100 * reached['fmr']:.3g}%", f"{reached['fnmr']:.4f}"] if reached else ["", ""]
            rows.append([name, percent(float(key)), f"{fnmr:.4f}", spread, *real])
    return _without_empty_columns(Table(["method", "FMR", "FNMR", "95% interval", "FMR reached", "FNMR reached"], rows))


def search_table(methods: Figures) -> Table:
    """Ranks and misses in a watch list."""
    searched = {name: figures["identification"] for name, figures in methods.items() if "identification" in figures}

    def cell(section: str, key: str) -> Callable[[Mapping[str, Any]], str]:
        return lambda each: f"{each[section][key]:.4f}"

    columns = {"gallery": lambda each: f"{each['gallery_size']:,}"} | {
        f"rank {k}": cell("rank", k) for k in ("1", "5", "10")
    }
    columns |= {f"FNIR at {percent(float(key))}": cell("fnir_at_fpir", key) for key in ("0.1", "0.01")}
    return _table(searched, columns | {"FPIR reached for 5%": cell("fpir_reached", "0.05")})


def discard_table(methods: Figures) -> Table:
    """How well each quality measure predicts each method's false non-matches."""
    rows = [
        [name, "the model's own" if measure == name else measure, f"{each['area']:.4f}", f"{each['fnmr']:.4f}"]
        for name, figures in methods.items()
        for measure, each in figures.get("discard", {}).items()
    ]
    return Table(["method", "quality measure", "area up to 20%", "FNMR at 20% discarded"], rows)


def group_table(methods: Figures) -> Table:
    """Each group's errors at the shared threshold."""
    rows = [
        [group, name, *("" if each[rate] is None else f"{100 * each[rate]:.3g}%" for rate in ("fmr", "fnmr"))]
        + [f"{each[count]:,}" for count in ("impostor", "genuine")]
        for name, figures in methods.items()
        for group, each in figures.get("groups", {}).items()
    ]
    return Table(
        ["group", "method", "FMR", "FNMR", "impostor pairs", "genuine pairs"], sorted(rows, key=lambda row: row[0])
    )


def _total_errors(prefix: str, section: Callable[[Any], Any]) -> dict[str, Callable[[Any], str]]:
    def cell(key: str) -> Callable[[Any], str]:
        return lambda each: f"{section(each)[key]:.4f}"

    return {prefix + key.upper(): cell(key) for key in ("far", "frr", "ter")}


def _table(methods: Figures, columns: Mapping[str, Callable[[Any], str]]) -> Table:
    """A row for each method. A figure that a method lacks is an empty cell."""

    def cell(describe: Callable[[Any], str], figures: Mapping[str, Any]) -> str:
        try:
            return describe(figures)
        except KeyError:
            return ""

    rows = [[name, *(cell(describe, figures) for describe in columns.values())] for name, figures in methods.items()]
    return _without_empty_columns(Table(["method", *columns], [row for row in rows if any(row[1:])]))


def _without_empty_columns(table: Table) -> Table:
    kept = [place for place in range(len(table.header)) if any(row[place] for row in table.rows)]
    return Table([table.header[place] for place in kept], [[row[place] for place in kept] for row in table.rows])
