"""The findings in words and tables, for the terminal and the page alike."""

import math
from collections.abc import Callable, Mapping, Sequence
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


def measured(rate: float) -> str:
    """A measured rate in per cent, with two decimals or more."""
    return (
        f"{rate:.2%}" if rate >= 0.001 or not rate > 0 else f"{100 * rate:.{1 - math.floor(math.log10(100 * rate))}f}%"
    )


def between(ends: Sequence[float] | None) -> str:
    """An interval of a rate, if it is known."""
    known = ends is not None and all(map(math.isfinite, ends))
    return f"{measured(ends[0])[:-1]}–{measured(ends[1])}" if ends and known else ""


def main_table(methods: Figures, fmr: float) -> Table:
    """Each method's headline figures."""
    return _table(
        methods,
        {
            "accuracy": lambda each: f"{each['accuracy']:.2%} ± {each['accuracy_std']:.2%}",
            "EER": lambda each: measured(each["eer"]),
            "95% interval": lambda each: between(each["eer_interval"]),
            "EER gain": lambda each: f"{each['gain']['eer']:.0%}",
            f"FNMR at {percent(fmr)}": lambda each: measured(each["fnmr_at_fmr"][rate_key(fmr)]),
            **_total_errors("", lambda each: each if "development" in each else {}),
            "Cllr": lambda each: f"{each['cllr']:.3f}",
            "min Cllr": lambda each: f"{each['min_cllr']:.3f}",
            "no score": lambda each: f"{each['failures']:,}" if each["failures"] else "",
        },
    )


def accept_table(methods: Figures) -> Table:
    """The figures that papers give for a list: the AUC, and the TAR at each FAR."""
    rates = next(iter(methods.values()))["tar_at_far"]
    columns = {f"TAR at FAR {percent(float(key))}": _cell("tar_at_far", key) for key in rates}
    return _table(methods, {"AUC": lambda each: f"{each['auc']:.3%}"} | columns)


def threshold_table(methods: Figures) -> Table:
    """The thresholds that the test's own scores give."""

    def threshold(key: str) -> Callable[[Any], str]:
        return lambda each: f"{each['threshold_at_fmr'][key]:.6g}"

    columns = {
        "accepts": lambda each: each["accepts"],
        "threshold for the EER": lambda each: f"{each['eer_threshold']:.6g}",
    }
    rates = next(iter(methods.values()))["threshold_at_fmr"]
    return _table(methods, columns | {f"for FMR {percent(float(key))}": threshold(key) for key in rates})


def network_table(methods: Figures) -> Table:
    """Each method on another network against itself on the first."""
    columns = {
        "against": lambda each: each["versus"]["over"],
        "EER gain": lambda each: f"{each['versus']['eer']:.0%}",
        "paired 95% interval": lambda each: "{:.0%} to {:.0%}".format(*each["versus"]["interval"]),
    }
    return _table(methods, columns)


def all_pairs_table(methods: Figures) -> Table:
    """Rates that include the pairs without a score, and the inconclusive ones."""
    titles = {"no_score": "no score", "far": "false accepts", "frr": "false rejects"}
    titles |= {"inconclusive_genuine": "genuine inconclusive", "inconclusive_impostor": "impostor inconclusive"}
    source = {"threshold from": lambda each: each["all_pairs"]["threshold_from"]}
    return _table(methods, source | {title: _cell("all_pairs", key) for key, title in titles.items()})


def total_error_table(methods: Figures) -> Table:
    """Sadeghi and Kittler's tables: the errors where the threshold was set, and on the test group."""
    development = _total_errors("evaluation ", lambda each: each["development"])
    return _table(methods, development | _total_errors("test ", lambda each: each if "development" in each else {}))


def operating_table(methods: Figures) -> Table:
    """The FNMR at each FMR, with the threshold that gives it on these pairs."""
    rows = [
        [
            name,
            percent(float(key)),
            measured(fnmr),
            between(each["fnmr_intervals"].get(key)),
            f"{each['threshold_at_fmr'][key]:.4g}",
        ]
        for name, each in methods.items()
        for key, fnmr in each["fnmr_at_fmr"].items()
    ]
    return _without_empty_columns(Table(["method", "FMR", "FNMR", "95% interval", "threshold"], rows))


def reached_table(methods: Figures) -> Table:
    """What the threshold that training set for each FMR really gave."""
    rows = [
        [
            *(
                name,
                percent(float(key)),
                f"{each['threshold']:.4g}",
                measured(each["fmr"]),
                between(each["fmr_interval"]),
            ),
            *(measured(each["fnmr"]), "missed" if each["missed"] else "met"),
        ]
        for name, figures in methods.items()
        for key, each in figures.get("reached", {}).items()
    ]
    header = ["method", "target FMR", "threshold", "FMR reached", "95% interval", "FNMR reached", "verdict"]
    return _without_empty_columns(Table(header, rows))


def search_table(methods: Figures) -> Table:
    """Ranks and misses in a watch list."""
    searched = {name: figures["identification"] for name, figures in methods.items() if "identification" in figures}

    columns = {"gallery": lambda each: f"{each['gallery_size']:,}"} | {
        f"rank {k}": _cell("rank", k) for k in ("1", "5", "10")
    }
    columns |= {f"FNIR at FPIR {percent(float(key))}": _cell("fnir_at_fpir", key) for key in ("0.1", "0.01")}
    return _table(searched, columns | {"FPIR reached for 5%": _cell("fpir_reached", "0.05")})


def discard_table(methods: Figures) -> Table:
    """How well each quality measure predicts each method's false non-matches."""
    rows = [
        [name, "the model's own" if measure == name else measure, measured(each["area"]), measured(each["fnmr"])]
        for name, figures in methods.items()
        for measure, each in figures.get("discard", {}).items()
    ]
    return Table(["method", "quality measure", "area up to 20%", "FNMR at 20% discarded"], rows)


def group_table(methods: Figures) -> Table:
    """Each group's errors at the shared threshold."""
    rows = [
        [group, name, *("" if each[rate] is None else measured(each[rate]) for rate in ("fmr", "fnmr"))]
        + [f"{each[count]:,}" for count in ("impostor", "genuine")]
        for name, figures in methods.items()
        for group, each in figures.get("groups", {}).items()
    ]
    return Table(
        ["group", "method", "FMR", "FNMR", "impostor pairs", "genuine pairs"], sorted(rows, key=lambda row: row[0])
    )


def _cell(section: str, key: str) -> Callable[[Any], str]:
    return lambda each: measured(each[section][key])


def _total_errors(prefix: str, section: Callable[[Any], Any]) -> dict[str, Callable[[Any], str]]:
    def cell(key: str) -> Callable[[Any], str]:
        return lambda each: measured(section(each)[key])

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
