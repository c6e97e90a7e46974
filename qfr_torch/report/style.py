"""The look that all figures share."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a")
"""After Okabe and Ito, which readers with colour blindness can tell apart."""

_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
)
"""matplotlib's own has no Chinese, Japanese or Korean, which it takes from any of the others that is installed."""

_STYLE: dict[Any, Any] = {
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


def style() -> dict[Any, Any]:
    """matplotlib's settings."""
    return _STYLE | {"font.family": list(_installed_fonts())}


def legible(text: str, otherwise: str) -> str:
    """``text`` if the fonts can draw it."""
    fonts = [get_font(file) for file in _installed_fonts().values()]
    return text if all(any(font.get_char_index(ord(letter)) for font in fonts) for letter in text) else otherwise


def _installed_fonts() -> dict[str, str]:
    files = {font.name: font.fname for font in fontManager.ttflist}
    return {name: files[name] for name in _FONTS if name in files}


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


def in_percent(*axes: Axis) -> None:
    """Labels the fractions on ``axes`` in per cent."""
    for axis in axes:
        axis.set_major_formatter(lambda rate, _: f"{100 * rate:.4g}%")
