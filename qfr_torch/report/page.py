"""``report.html``: one self-contained page, whose figures also go to files and to TensorBoard."""

import platform
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from qfr_torch.base.files import atomic
from qfr_torch.data.trials import Trials
from qfr_torch.evaluation.results import MethodResult
from qfr_torch.evaluation.split_results import Analyses
from qfr_torch.report import curves, diagnostics, tables
from qfr_torch.report.headline import headline
from qfr_torch.report.inline import data_url, encoded, thumbnail, write_page
from qfr_torch.report.style import legible, style

_PACKAGES = ("qfr-torch", "torch", "numpy", "pytorch-lightning", "hydra-core")
_MOST_TYPES = 10


@dataclass(frozen=True)
class Report:
    """An evaluation, as it is shown.

    Attributes:
        content: That of ``metrics.json``.
        separated: Each row's SNMS quality, where the Bayesian networks ran.
        config: The YAML that reproduces the run.
        photos: Whether the worst pairs' photos may be shown.
    """

    content: Mapping[str, Any]
    results: Mapping[str, MethodResult]
    trials: Trials
    analyses: Analyses
    separated: Tensor | None
    config: str
    photos: bool

    @property
    def best(self) -> str:
        """The method with the lowest EER."""
        return min(self.results, key=lambda name: self.results[name].figures["eer"])

    @property
    def headline(self) -> list[str]:
        """The result, in a few sentences."""
        return headline(self.content["methods"], self.analyses.fmr, self.content.get("trained_on_these_images", False))

    @property
    def scope(self) -> str:
        """What was tested, in a sentence."""
        figures, people = self.results[self.best].figures, self.trials.people
        tested = self.trials.mask(self.trials.probes) | self.trials.mask(self.trials.gallery)
        among = "" if people is None else f" among {len(people[tested].unique()):,} people"
        kind = "synthetic " * (self.trials.samples.embedder == "synthetic")
        pairs = f"{figures['genuine']:,} genuine and {figures['impostor']:,} impostor {kind}pairs"
        return f"Protocol {self.content['protocol']}: {pairs}{among}."

    @property
    def record(self) -> tables.Table:
        """What was tested, on whom and when."""
        test = self.content["test"]
        rows = [["Date", test["date"]], ["Protocol", self.content["protocol"]]]
        rows += [[key.capitalize(), f"{test[key]:,}"] for key in ("people", "images", "templates") if key in test]
        if "images_a_person" in test:
            rows.append(
                [
                    "Images a person",
                    "least {least:,}, median {median:g}, most {most:,}".format(**test["images_a_person"]),
                ]
            )
        if "groups" in test:
            rows.append(
                [
                    "Images in each group",
                    "; ".join(f"{name or '(none)'}: {count:,}" for name, count in test["groups"].items()),
                ]
            )
        rows.append(["Network", test["network"] or "not recorded with the data"])
        return tables.Table([], rows + [[f"SHA-256 of {option}", digest] for option, digest in test["sha256"].items()])

    @property
    def levelled(self) -> str | None:
        """The method whose quality levels are drawn: ``bn_discrete`` if it ran, or else the best that has any."""
        having = [name for name, result in self.results.items() if result.sampled.levels is not None]
        return min(having, key=lambda name: (name != "bn_discrete", self.results[name].figures["eer"]), default=None)


def write_report(report: Report, page: Path, folder: Path, writer: SummaryWriter) -> None:
    """Draws each figure once, for ``page``, for ``writer``, and for ``folder`` as PDF and PNG."""
    images = {}
    with matplotlib.rc_context(style()), warnings.catch_warnings(action="ignore", category=UserWarning):
        for name, figure in _figures(report):
            if figure is not None:
                images[name] = _publish(name, figure, folder, writer)
    write_page(
        page,
        "page.html",
        report=report,
        methods=report.content["methods"],
        tables=tables,
        images=images,
        thumbnail=thumbnail,
        versions={"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
    )


def _figures(report: Report) -> Iterator[tuple[str, Figure | None]]:
    results = report.results
    yield "det", curves.det(results)
    yield "roc", curves.roc(results)
    yield "cmc", curves.cmc(results)
    yield "distributions", diagnostics.distributions(results)
    yield "calibration", diagnostics.calibration(results)
    yield "discard", diagnostics.discard(results)
    if report.levelled is not None:
        yield "quality_levels", curves.quality_levels(results[report.levelled])
    if report.separated is not None:
        yield "quality_by_type", diagnostics.quality_by_type(report.separated.numpy(), _image_types(report))
    if gated := [result for result in results.values() if "expert_failures" in result.figures]:
        yield "expert_failures", diagnostics.expert_failures(gated[0].figures["expert_failures"])
    if "eer_by_training_people" in report.content:
        yield "training_people", diagnostics.training_people(report.content["eer_by_training_people"])


def _publish(name: str, figure: Figure, folder: Path, writer: SummaryWriter) -> str:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    figure.set_layout_engine("none")
    with atomic(folder / f"{name}.pdf") as draft:
        figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
    png = encoded(image, "png")
    with atomic(folder / f"{name}.png") as draft:
        draft.write_bytes(png)
    writer.add_image(f"figures/{name}", np.asarray(image), dataformats="HWC")
    return data_url(png, "png")


def _image_types(report: Report) -> np.ndarray:
    """The groups of ``report.by``; or else the number that ends each name, as the 3 of ``01-3m``, if there are few."""
    grouping, rows = report.analyses.grouping, report.trials.rows
    if grouping is not None:
        return np.array([legible(name, f"group {n}") for n, name in enumerate(grouping.names, 1)])[
            grouping.numbers(rows)
        ]
    types = np.array(
        [f"type {end[1]}" if (end := re.search(r"[-_/](\d+)\D?$", name)) else "all" for name in rows.names]
    )
    return types if len(np.unique(types)) <= _MOST_TYPES else np.full(len(rows), "all")
