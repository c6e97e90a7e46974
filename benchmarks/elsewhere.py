"""The default method on photos that it has never seen, against impostors who choose, and trained on poor data.

    python -m benchmarks.elsewhere [TABLE ...]

``QFR_DATA`` names the research data. False match rates are multiples of their target.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import permutations

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.bilinear_service import DATA, FMR, Rows, folds, judge, models, places, plain, print_tables
from qfr_torch import Comparisons, InputError, Samples, Verifier, fit
from qfr_torch.model.decisions import DecisionRule

PACKS = ("cfp", "lfw_mixed", "lfw_clean", "muct_mixed", "frmdb")
_FPIR = 0.01


@cache
def pack(name: str) -> Samples:
    return Samples.load(DATA / f"{name}.npz")


@cache
def trained_on(name: str) -> Verifier:
    return fit(pack(name))


def cosines(samples: Samples) -> Comparisons:
    """The cosine as a black box."""
    units = F.normalize(samples.embeddings.float())
    return Comparisons(units @ units.T, samples.names, samples.names)


def impostor_scores(verifier: Verifier, samples: Samples) -> np.ndarray:
    """Those of every pair."""
    boxed = verifier.method.black_boxes
    scores = verifier.rescore(cosines(samples), samples).scores[0] if boxed else verifier.score(samples, samples)
    return scores.numpy()[np.triu(np.not_equal.outer(samples.subjects, samples.subjects))]


def reached(verifier: Verifier, samples: Samples, fmr: float = FMR) -> float:
    return float((impostor_scores(verifier, samples) >= verifier.threshold(fmr)).mean() / fmr)


def decided(verifier: Verifier, tests: list[Samples], rule: DecisionRule) -> list[np.ndarray]:
    """The shares of the genuine pairs, and of the impostor pairs, that ``rule`` matches and leaves inconclusive."""
    counts, totals = np.zeros((2, 2)), np.zeros((2, 1))
    for test in tests:
        pairs = np.triu(np.ones((len(test),) * 2, dtype=bool), 1)
        genuine = np.equal.outer(test.subjects, test.subjects)
        # These sets have no unusable or defective photo, so a pair well under the threshold is no match.
        first, second = np.nonzero(pairs & (verifier.score(test, test).numpy() >= rule.threshold - 1e-3))
        outcomes = rule.verify(test[first], test[second]).outcomes
        for row, kind in enumerate((genuine, ~genuine)):
            counts[row] += [(outcomes[kind[first, second]] == each).sum() for each in ("match", "inconclusive")]
            totals[row] += (pairs & kind).sum()
    return list((counts / totals).T)


def watched(verifier: Verifier, samples: Samples, lists: int = 10) -> list[float]:
    """With one image each of 40 people enrolled: the share of their others that are named, and FPIR ÷ its target."""
    found, alarms, people = [], [], samples.numbered().numpy()
    for seed in range(lists):
        chosen = np.random.default_rng(seed).permutation(np.flatnonzero(np.bincount(people) > 1))[:40]
        enrolled = np.isin(people, chosen) & (places(samples, seed) == 0)
        named = verifier.identify(samples.replace(subjects=None), samples[enrolled], _FPIR).people
        found.append((named == samples.subjects)[np.isin(people, chosen) & ~enrolled].mean())
        alarms.append((named != "")[~np.isin(people, chosen)].mean())
    return [np.mean(found), np.mean(alarms) / _FPIR]


def move(source: str, target: str) -> list[float]:
    """One row of :func:`moves`."""
    verifier, tests, cohort = trained_on(source), folds(target)[1], pack(target).replace(subjects=None)
    row, best = [judge([verifier] * len(tests), tests).eer / plain(target, "raw").eer], 1 - plain(target, "raw").fnmr()
    for given in (None, cohort):
        genuine, impostor = decided(verifier, tests, verifier.decision_rule(cohort, cohort=given))[0]
        row += [genuine / best, impostor / FMR]
    return [*row, *watched(verifier, pack(target))]


def moves() -> Rows:
    """Trained on one set, and run on another without adapting"""
    titles = ["lone pairs: genuine", "FMR", "with a cohort: genuine", "FMR", "40 enrolled: found", "FPIR"]
    yield ["trained on", "run on", "EER ÷ raw", *titles]
    for source, target in permutations(PACKS, 2):
        yield [source, target, *move(source, target)]


def at_home() -> Rows:
    """Decisions on unseen people of the training kind, in per cent"""
    yield ["pack", "genuine pairs matched", "inconclusive", "impostor pairs matched", "inconclusive"]
    for name in PACKS:
        each = [
            decided(model, [test], model.decision_rule(test))
            for model, test in zip(models(name), folds(name)[1], strict=True)
        ]
        yield [name, *(100 * np.mean(each, 0).T.ravel())]


def with_constants(samples: Samples, seed: int) -> Samples:
    """Four more features, which are constant for each person."""
    people = samples.numbered()
    values = torch.randn(len(samples), 4, generator=torch.Generator().manual_seed(seed))[people]
    return samples.with_features(values, ["a", "b", "c", "d"])


def attack(name: str, method: str, boxed: bool) -> list[float]:
    """One row of :func:`chosen_features`, on the first fold."""
    training, test = folds(name)[0][0][: 3000 if boxed else None], folds(name)[1][0][:1000]

    def train(samples: Samples) -> Verifier:
        return fit(samples.replace(embeddings=None), method, scores=cosines(samples)) if boxed else fit(samples, method)

    def setting(samples: Samples, columns: list[int], values: torch.Tensor) -> Samples:
        features = samples.features.float().clone()
        features[:, columns] = values
        return samples.replace(features=features)

    verifier, extremes = train(training), training.features.float().quantile(torch.tensor([0.01, 0.99]), 0)
    worst = max(reached(verifier, setting(test, [n], each[n])) for each in extremes for n in range(len(each)))
    with_four, marked = train(with_constants(training, 0)), with_constants(test, 1)
    victims = marked.features[:: len(marked) // 8, -4:]
    copied = [reached(with_four, setting(marked, [-4, -3, -2, -1], each)) for each in victims]
    return [reached(verifier, test), worst, float(np.mean(copied))]


def chosen_features() -> Rows:
    """Impostors who choose their features"""
    yield ["pack", "given", "as they are", "the worst feature at an extreme", "four constants copied"]
    for name in ("cfp", "lfw_mixed"):
        for given in ("embeddings", "a black box"):
            yield [name, given, *attack(name, "bilinear", given != "embeddings")]


def shaken(samples: Samples, copies: int, noise: float) -> Samples:
    """So many ``copies`` of each image, with ``noise`` as a share of its embedding's length."""
    samples = samples[np.arange(len(samples)).repeat(copies)]
    clean = samples.embeddings.float()
    shake = F.normalize(torch.randn(clean.shape, generator=torch.Generator().manual_seed(0)))
    return samples.replace(embeddings=clean + noise * clean.norm(dim=1, keepdim=True) * shake)


def with_wrong_labels(samples: Samples, share: float = 0.05) -> Samples:
    generator, subjects = np.random.default_rng(0), samples.subjects.copy()
    rows = generator.choice(len(samples), int(share * len(samples)), replace=False)
    subjects[rows] = generator.choice(samples.subjects, len(rows))
    return samples.replace(subjects=subjects)


POOR_DATA: dict[str, Callable[[Samples], Samples]] = {
    "as it is": lambda samples: samples,
    "one person with 5,000 images": lambda samples: Samples.concatenate([samples, shaken(samples[:10], 500, 0.7)]),
    "5% wrong labels": with_wrong_labels,
    "30 people × 2 clips × 50 frames": lambda samples: shaken(samples[places(samples) < 2][:60], 50, 0.2),
}


def poor_data() -> Rows:
    """Trained on 300 people of CFP, and tested on the other 200"""
    yield ["training data", "EER ÷ raw", "FMR for 0.01%"]
    tested = np.isin(pack("cfp").folds, ["0", "1"])
    training, test = pack("cfp")[~tested], pack("cfp")[tested]
    for name, change in POOR_DATA.items():
        verifier, rate = fit(change(training)), "refused"
        with suppress(InputError):
            rate = reached(verifier, test, 1e-4)
        yield [name, judge([verifier], [test]).eer / judge(models("cfp", "raw")[:1], [test]).eer, rate]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "training takes only")
    print_tables([moves, at_home, chosen_features, poor_data], digits=2)
