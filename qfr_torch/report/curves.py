"""Figures of error rates against each other: ROC, DET and CMC."""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qfr_torch.evaluation.results import Band, MethodResult
from qfr_torch.report.style import canvas, in_percent, legend, line_styles
from qfr_torch.report.tables import percent

_DET_TICKS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95)
_MOST_BANDS = 5


def det(results: Mapping[str, MethodResult]) -> Figure:
    """Detection error trade-off on normal-deviate axes, with 95% bands."""
    figure, (axes,) = canvas(width=6.4, height=4.4)
    deviate = np.vectorize(lambda rate: NormalDist().inv_cdf(min(max(rate, 1e-7), 1 - 1e-7)), otypes=[float])
    for (name, result), style in zip(results.items(), line_styles(results), strict=True):
        band = result.band
        axes.plot(deviate(band.fmr), deviate(band.fnmr), label=name, **style)
        if len(results) <= _MOST_BANDS:
            known = np.isfinite(band.low)
            ends = (deviate(values[known]) for values in (band.fmr, band.low, band.high))
            axes.fill_between(*ends, color=style["color"], alpha=0.13, linewidth=0)
    eers = [result.figures["eer"] for result in results.values()]
    lowest = min(result.band.fmr[0] for result in results.values())
    highest = max(result.band.fnmr[0] for result in results.values())
    across = max(min(lowest, 0.01), 1e-5), 0.4 if max(eers) < 0.3 else 0.8
    up = max(min(eers) / 8, 1e-4), min(max(1.2 * highest, 0.05), 0.95)
    for axis, ticks in ((axes.xaxis, (*_DET_TICKS[:5], *_DET_TICKS[6::2], 0.4)), (axes.yaxis, _DET_TICKS)):
        axis.set_ticks(deviate(ticks), [percent(tick) for tick in ticks])
    axes.axline((0, 0), slope=1, color="0.75", linewidth=0.8, zorder=0)
    axes.set(xlim=deviate(across), ylim=deviate(up), xlabel="false match rate", ylabel="false non-match rate")
    legend(figure, axes)
    return figure


def roc(results: Mapping[str, MethodResult]) -> Figure:
    """The whole ROC and its corner with 95% intervals, as in Fig. 4 and 6 of Ozay et al.."""
    figure, (whole, corner) = canvas(2)
    reach = min(1.0, max(0.06, 2 * max(result.figures["eer"] for result in results.values())))
    for place, ((name, result), style) in enumerate(zip(results.items(), line_styles(results), strict=True)):
        for axes in (whole, corner):
            axes.plot([*result.band.fmr, 1], [*(1 - result.band.fnmr), 1], label=name, **style)
        _error_bars(
            corner, result.band, reach * (np.arange(1, 5) + place / len(results) / 2 - 0.3) / 4.5, style["color"]
        )
    whole.set(xlim=(0, 1), ylim=(0, 1.01), xlabel="false match rate", ylabel="true match rate")
    corner.set(xlim=(0, reach), ylim=(1 - reach, 1), xlabel="false match rate")
    in_percent(whole.xaxis, whole.yaxis, corner.xaxis, corner.yaxis)
    legend(figure, whole)
    return figure


def cmc(results: Mapping[str, MethodResult]) -> Figure | None:
    """The cumulative match characteristic: how many probes find their mate within each rank."""
    if not any("identification" in result.figures for result in results.values()):
        return None
    figure, (axes,) = canvas(width=6.4)
    for (name, result), style in zip(results.items(), line_styles(results), strict=True):
        if searched := result.figures.get("identification"):
            shares = searched["cmc"][: searched["gallery_size"]]
            axes.plot(range(1, len(shares) + 1), shares, marker="o", markersize=3, label=name, **style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="rank", ylabel="mates found")
    in_percent(axes.yaxis)
    legend(figure, axes)
    return figure


def quality_levels(result: MethodResult) -> Figure | None:
    """A ROC for each pair of quality levels, as in Fig. 5 of Ozay et al.."""
    bands = result.level_bands()
    count = 1 + max((max(levels) for levels in bands), default=0)
    if not 2 <= count <= 6:
        return None
    names = {2: ["low", "high"], 3: ["low", "medium", "high"]}.get(count) or [f"level {n + 1}" for n in range(count)]
    figure, panels = canvas(count, count, height=1.9 * count, shared=True)
    for (probe, gallery), axes in zip(np.ndindex(count, count), panels, strict=True):
        axes.set(
            title=f"probe {names[probe]}, gallery {names[gallery]}", xlim=(0, 1), ylim=(0, 1.03), xticks=[0, 0.4, 0.8]
        )
        in_percent(axes.xaxis, axes.yaxis)
        if (band := bands.get((probe, gallery))) is None:
            axes.text(0.5, 0.5, "too few pairs", ha="center", color="0.5")
            continue
        axes.plot(band.fmr, 1 - band.fnmr)
        axes.fill_between(band.fmr, 1 - band.high, 1 - band.low, alpha=0.2, linewidth=0)
        axes.text(0.95, 0.08, f"EER {band.eer:.1%}", ha="right")
    figure.supxlabel("false match rate", size="medium")
    figure.supylabel("true match rate", size="medium")
    return figure


def _error_bars(axes: Axes, band: Band, rates: np.ndarray, colour: str) -> None:
    low, high = (np.interp(rates, band.fmr, ends) for ends in (band.low, band.high))
    axes.errorbar(rates, 1 - (low + high) / 2, (high - low) / 2, fmt="none", color=colour, capsize=2, linewidth=0.8)
