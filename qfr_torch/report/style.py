"""The look that all figures share."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a")
"""After Okabe and Ito, which readers with colour blindness can tell apart."""

STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "grid.color": "0.92",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


def canvas(
    columns: int = 1, rows: int = 1, width: float = 7.4, height: float = 3.1, shared: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of panels, apart from pyplot and its global state."""
    figure = Figure((width, height), dpi=150, layout="constrained")
    return figure, list(figure.subplots(rows, columns, sharex=shared, sharey=shared, squeeze=False).flat)


def line_styles(names: Iterable[str]) -> list[dict[str, Any]]:
    """A colour and a dash for each method; ``raw`` is always dark grey."""
    styles, used = [], 0
    for name in names:
        turn, place = divmod(used, len(COLOURS))
        styles.append({"color": "0.25" if name == "raw" else COLOURS[place], "linestyle": ("-", "--", ":")[turn % 3]})
        used += name != "raw"
    return styles


def legend(figure: Figure, axes: Axes) -> None:
    """The legend of ``axes``, beside the figure where it hides no curve."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
