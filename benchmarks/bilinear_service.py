"""The default method in service, on unseen people. Prints Markdown tables.

    python -m benchmarks.bilinear_service [TABLE ...]

``QFR_DATA`` names the research data. Every figure pools the packs' own five folds.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from qfr_torch import Samples, Verifier, fit, metrics
from qfr_torch.data.templates import template_rows
from qfr_torch.training.adaptation import adapt

DATA = Path(os.environ.get("QFR_DATA", Path(__file__).parents[2] / "shared" / "data"))
PACKS = ("imm", "cfp", "lfw_mixed", "yaleb")
FMR = 1e-3

Rows = Iterator[list[object]]


class Scores(NamedTuple):
    """Pooled scores, and for each impostor pair whether it passed its own model's threshold for ``FMR``."""

    genuine: np.ndarray
    impostor: np.ndarray
    accepted: np.ndarray

    @property
    def eer(self) -> float:
        return metrics.eer(self.genuine, self.impostor)

    @property
    def costs(self) -> list[float]:
        return [cost(self.genuine, self.impostor) for cost in (metrics.cllr, metrics.min_cllr)]

    def fnmr(self, fmr: float = FMR) -> float:
        supported = fmr * len(self.impostor) >= 1
        return metrics.fnmr_at_fmr(self.genuine, self.impostor, fmr) if supported else np.nan


@cache
def folds(pack: str) -> tuple[list[Samples], list[Samples]]:
    """The five training sets of a pack, and the five test sets."""
    samples = Samples.load(DATA / f"{pack}.npz")
    masks = [samples.folds == fold for fold in np.unique(samples.folds)]
    return [samples[~mask] for mask in masks], [samples[mask] for mask in masks]


def models(pack: str, method: str = "bilinear") -> list[Verifier]:
    return _models(pack, method)  # A cache would keep a default and its value apart.


@cache
def _models(pack: str, method: str) -> list[Verifier]:
    return [fit(training, method) for training in folds(pack)[0]]


def judge(verifiers: list[Verifier], tests: list[Samples]) -> Scores:
    """Every unordered pair of each test set, or with roles every probe against every enrolled image."""
    found = []
    for verifier, test in zip(verifiers, tests, strict=True):
        sides = [test, test] if test.roles is None else [test[test.roles == role] for role in ("probe", "enrol")]
        scores = verifier.score(*sides).numpy()
        same = np.equal.outer(*(template_rows(side).subjects for side in sides))
        tried = np.triu(np.ones_like(same), 1 if test.roles is None else -len(same))
        impostor = scores[tried & ~same]
        threshold = verifier.threshold(FMR) if verifier.calibration.supports(FMR) else np.nan
        found.append((scores[tried & same], impostor, np.heaviside(impostor - threshold, 1)))
    return Scores(*map(np.concatenate, zip(*found, strict=True)))


@cache
def plain(pack: str, method: str = "bilinear") -> Scores:
    return judge(models(pack, method), folds(pack)[1])


def changed(pack: str, change: Callable[[Samples], Samples], tests_too: bool = True) -> Scores:
    """The default method, trained and tested on a changed pack."""
    trainings, tests = folds(pack)
    return judge([fit(change(each)) for each in trainings], [change(each) if tests_too else each for each in tests])


def places(samples: Samples, seed: int = 0) -> np.ndarray:
    """Each image's place in a random order of its person's images."""
    order = np.lexsort((np.random.default_rng(seed).random(len(samples)), samples.subjects))
    return (np.arange(len(samples)) - np.searchsorted(samples.subjects[order], samples.subjects[order]))[
        order.argsort()
    ]


def some_people(samples: Samples, count: int) -> Samples:
    """So many of the people who have two images or more."""
    people, sizes = np.unique(samples.subjects, return_counts=True)
    return samples[np.isin(samples.subjects, np.random.default_rng(0).permutation(people[sizes > 1])[:count])]


def with_noise(samples: Samples) -> Samples:
    noise = torch.randn(len(samples), 20, generator=torch.Generator().manual_seed(len(samples)))
    features = noise if samples.features is None else torch.cat([samples.features, noise], 1)
    return samples.replace(features=features, feature_names=None)


def with_roles(samples: Samples) -> Samples:
    """CFP's first ten photos of a person are frontal, and enrol; the other four are profiles."""
    return samples.replace(roles=["enrol" if int(name[-2:]) < 10 else "probe" for name in samples.names])


def in_threes(samples: Samples, seed: int) -> Samples:
    templates = np.char.add(samples.subjects, np.char.mod("/%d", places(samples, seed) // 3))
    _, index, sizes = np.unique(templates, return_inverse=True, return_counts=True)
    return samples.replace(templates=templates)[sizes[index] == 3]


def accuracy() -> Rows:
    """Error rates and calibration"""
    yield ["pack", "method", "EER", "÷ raw", "FNMR at 0.1%", "FNMR at 0.001%", "Cllr", "minimum", "FMR for 0.1%, in %"]
    for pack in PACKS:
        for method in ("raw", "bilinear"):
            found = plain(pack, method)
            rates = [found.eer, found.eer / plain(pack, "raw").eer, found.fnmr(), found.fnmr(1e-5)]
            yield [pack, method, *rates, *found.costs, 100 * found.accepted.mean()]


def scarcity() -> Rows:
    """EER ÷ raw with less to learn from"""
    yield ["pack", "all", "embeddings alone", "20 columns of noise", "10 people", "30 people"]
    for pack in PACKS:
        found = [
            plain(pack),
            changed(pack, lambda samples: samples.replace(features=None, feature_names=None, landmarks=None)),
            changed(pack, with_noise),
            *(changed(pack, lambda samples, count=count: some_people(samples, count), False) for count in (10, 30)),
        ]
        yield [pack, *(each.eer / plain(pack, "raw").eer for each in found)]


def thresholds() -> Rows:
    """The threshold for an FMR of 0.1% under other trials"""
    yield ["pack", "trials", "EER", "Cllr", "minimum", "FMR, in %"]
    cases = [("cfp", "frontal enrols, profile probes", changed("cfp", with_roles))]
    for pack in ("cfp", "lfw_mixed"):
        cases.append((pack, "two images a person", changed(pack, lambda samples: samples[places(samples) < 2])))
    for pack, name, found in cases:
        yield [pack, name, found.eer, *found.costs, 100 * found.accepted.mean()]


def discarding() -> Rows:
    """FNMR at an FMR of 0.1%, after discarding the 20% of genuine pairs of lowest quality"""
    yield ["pack", "none discarded", "by the embedding's norm", "by the model's quality"]
    for pack in PACKS[1:]:
        errors = plain(pack).genuine < metrics.threshold_at_fmr(plain(pack).impostor, FMR)
        lower: list[list[torch.Tensor]] = [[], []]
        for verifier, test in zip(models(pack), folds(pack)[1], strict=True):
            first, second = np.triu(np.equal.outer(test.subjects, test.subjects), 1).nonzero()
            for kept, values in zip(lower, (test.embeddings.float().norm(dim=1), verifier.quality(test)), strict=True):
                kept.append(torch.minimum(values[first], values[second]))
        yield [pack, errors.mean(), *(metrics.discard_curve(errors, torch.cat(each), [0.2])[0] for each in lower)]


def templates() -> Rows:
    """Templates of three images, over ten random groupings"""
    yield ["pack", "EER of the mean embedding, in %", "EER, in %", "ratio", "Cllr", "minimum"]
    for pack in ("cfp", "yaleb"):
        # One grouping of CFP leaves so few errors that its EER is that of a handful of pairs.
        tests = [in_threes(test, seed) for seed in range(10) for test in folds(pack)[1]]
        raw, found = judge(models(pack, "raw") * 10, tests), judge(models(pack) * 10, tests)
        yield [pack, 100 * raw.eer, 100 * found.eer, found.eer / raw.eer, *found.costs]


def watch_list() -> Rows:
    """Open-set search on lfw_mixed, with one enrolled image a person"""
    yield ["method", "FNIR at an FPIR of 1%", "FPIR for 5%, in %"]
    for method in ("raw", "bilinear"):
        mates, rivals, alarms = [], [], []
        for verifier, test in zip(models("lfw_mixed", method), folds("lfw_mixed")[1], strict=True):
            gallery, probes = test[places(test) == 0], test[places(test) > 0]
            scores, same = verifier.score(probes, gallery).numpy(), np.equal.outer(probes.subjects, gallery.subjects)
            # The best score of the others is what the probe would get if its person were not enrolled.
            rivals.append(np.where(same, -np.inf, scores).max(1))
            mates.append(np.where(scores[same] > rivals[-1], scores[same], -np.inf))
            alarms.append(rivals[-1] >= verifier.threshold(fpir=0.05, gallery_size=len(gallery) - 1))
        fnir = metrics.fnmr_at_fmr(np.concatenate(mates), np.concatenate(rivals), 0.01)
        yield [method, fnir, 100 * np.concatenate(alarms).mean()]


def cameras() -> Rows:
    """Trained on one pack and tested on another; adapted on the second's training folds"""
    yield ["trained on", "tested on", "adapted", "EER", "÷ raw", "FNMR at 0.1%", "Cllr", "FMR for 0.1%, in %"]
    for source, target in (("cfp", "lfw_mixed"), ("lfw_mixed", "cfp")):
        verifier, (trainings, tests) = fit(Samples.load(DATA / f"{source}.npz")), folds(target)
        cases = {
            "no": [verifier] * len(tests),
            "without labels": [adapt(verifier, each.replace(subjects=None)) for each in trainings],
            "with 50 people": [adapt(verifier, some_people(each, 50)) for each in trainings],
            "trained on it": models(target),
        }
        for name, verifiers in cases.items():
            found = judge(verifiers, tests)
            rates = [found.eer, found.eer / plain(target, "raw").eer, found.fnmr(), found.costs[0]]
            yield [source, target, name, *rates, 100 * found.accepted.mean()]


def print_tables(tables: list[Callable[[], Rows]], digits: int = 4) -> None:
    """Prints the ``tables`` that the command line names, or all."""
    warnings.filterwarnings("ignore", "left out of training|these labels")
    named = {table.__name__: table for table in tables}
    for name in sys.argv[1:] or named:
        print(f"\n### {named[name].__doc__}\n")
        for number, row in enumerate(named[name]()):
            cells = [cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.{digits}f}" for cell in row]
            print("|", " | ".join(cells), "|", flush=True)
            if not number:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    print_tables([accuracy, scarcity, thresholds, discarding, templates, watch_list, cameras])
