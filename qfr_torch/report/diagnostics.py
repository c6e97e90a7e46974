"""Figures that explain the errors: scores, calibration, quality and experts."""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from qfr_torch.evaluation.results import DISCARDED, MethodResult
from qfr_torch.report.style import COLOURS, canvas, in_percent, legend, line_styles

_FEWEST_IN_A_BIN = 5


def distributions(results: Mapping[str, MethodResult]) -> Figure:
    """Each method's genuine and impostor scores."""
    figure, panels = _panels(len(results))
    for (name, result), axes in zip(results.items(), panels, strict=True):
        edges = _edges(result, 60)
        for label, side, colour in (("impostor", result.impostor, COLOURS[1]), ("genuine", result.genuine, COLOURS[0])):
            axes.stairs(
                np.diff(side.below(edges)) / side.total, edges, fill=True, alpha=0.55, color=colour, label=label
            )
        axes.set(title=name, xlabel="log-likelihood ratio" if result.calibrated else "score", yticks=[])
    legend(figure, panels[0])
    return figure


def calibration(results: Mapping[str, MethodResult]) -> Figure | None:
    """The log-likelihood ratio that was observed among the pairs given each score."""
    if not any(result.calibrated for result in results.values()):
        return None
    figure, (axes,) = canvas(width=5.6, height=3.8)
    for (name, result), style in zip(results.items(), line_styles(results), strict=True):
        if result.calibrated:
            edges = np.arange(-12.0, 17)
            genuine, impostor = (np.diff(side.below(edges)) for side in (result.genuine, result.impostor))
            seen = np.minimum(genuine, impostor) >= _FEWEST_IN_A_BIN
            observed = np.log(genuine[seen] / result.genuine.total / (impostor[seen] / result.impostor.total))
            axes.plot(edges[:-1][seen] + 0.5, observed, marker="o", markersize=3, label=name, **style)
    axes.axline((0, 0), slope=1, color="0.6", linewidth=0.8, zorder=0, label="perfect")
    axes.set(xlabel="log-likelihood ratio given", ylabel="log-likelihood ratio observed")
    legend(figure, axes)
    return figure


def discard(results: Mapping[str, MethodResult]) -> Figure | None:
    """Error versus discard, for the best method and for any other that has measures to compare."""
    curves = {name: result.discard for name, result in results.items() if result.discard}
    best = sorted(curves, key=lambda name: results[name].figures["eer"])[:1]
    curves = {name: each for name, each in curves.items() if len(each) > 1 or name in best}
    if not curves:
        return None
    figure, panels = _panels(len(curves))
    for (name, measures), axes in zip(curves.items(), panels, strict=True):
        for measure, curve in measures.items():
            axes.plot(DISCARDED, curve, label="the model's quality" if measure == name else measure)
        axes.set(title=name, xlabel="pairs discarded", ylabel="FNMR", ylim=(0, None))
        in_percent(axes.xaxis, axes.yaxis)
        axes.legend(fontsize="small")
    return figure


def quality_by_type(qualities: np.ndarray, types: np.ndarray) -> Figure | None:
    """Separated qualities with a Gaussian for each type of image, as in Fig. 3 of Ozay et al.."""
    qualities, types = qualities[np.isfinite(qualities)], types[np.isfinite(qualities)]
    if len(np.unique(qualities)) < 2:
        return None
    figure, (axes,) = canvas()
    edges, kinds = np.histogram_bin_edges(qualities, 30), np.unique(types).tolist()
    groups, colours = [qualities[types == kind] for kind in kinds], [style["color"] for style in line_styles(kinds)]
    axes.hist(groups, edges.tolist(), stacked=True, color=colours, alpha=0.3)
    grid = np.linspace(edges[0], edges[-1], 200)
    for kind, values, colour in zip(kinds, groups, colours, strict=True):
        density = np.vectorize(NormalDist(values.mean(), values.std() or edges[1] - edges[0]).pdf)(grid)
        axes.plot(
            grid,
            density * len(values) * (edges[1] - edges[0]),
            color=colour,
            label=f"{kind} (mean {values.mean():.2f})",
        )
    axes.set(xlabel="quality by SNMS separation", ylabel="images")
    legend(figure, axes)
    return figure


def expert_failures(failures: Mapping[str, Mapping[str, float]]) -> Figure:
    """How often one expert fails and how often all do, as in Fig. 1 of Sadeghi and Kittler."""
    figure, (axes,) = canvas(width=5.6)
    for offset, key, label in ((-0.18, "some", "only some experts fail"), (0.18, "all", "all experts fail")):
        bars = axes.bar(np.arange(len(failures)) + offset, [each[key] for each in failures.values()], 0.34, label=label)
        axes.bar_label(bars, fmt="{:.1%}")
    axes.set_xticks(range(len(failures)), [name.replace("_", " ") for name in failures])
    in_percent(axes.yaxis)
    axes.set_ylabel("share of the trials")
    legend(figure, axes)
    return figure


def training_people(eers: Mapping[str, Mapping[str, float]]) -> Figure:
    """The EER against the number of training people."""
    figure, (axes,) = canvas(height=4.2)
    for (name, curve), style in zip(eers.items(), line_styles(eers), strict=True):
        axes.loglog([int(size) for size in curve], list(curve.values()), marker="o", markersize=3, label=name, **style)
    rates = [rate for curve in eers.values() for rate in curve.values() if rate] or [0.01]
    ticks = np.geomspace(min(rates), max(rates), 7)
    sizes = list(next(iter(eers.values())))
    axes.set_xticks([int(size) for size in sizes], sizes)
    axes.set_yticks(ticks, [f"{tick:.1%}" for tick in ticks])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
    axes.set(xlabel="training people", ylabel="equal error rate")
    legend(figure, axes)
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure, panels = canvas(columns, rows, width=5.6 if count == 1 else 7.4, height=0.5 + 2.3 * rows)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _edges(result: MethodResult, bins: int) -> np.ndarray:
    """Bins over all but the outermost half per cent of each class."""
    ends = [
        float(side.ranked(int(share * side.total)))
        for side in (result.genuine, result.impostor)
        for share in (0.005, 0.995)
    ]
    margin = (max(ends) - min(ends)) / 20 or 1.0
    return np.linspace(min(ends) - margin, max(ends) + margin, bins + 1)
