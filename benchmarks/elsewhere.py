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

PACKS = ("cfp", "lfw_mixed", "lfw_clean", "muct_mixed", "frmdb")
_FPIR = 0.05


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


def impostor_scores(verifier: Verifier, samples: Samples, lone: bool = False) -> np.ndarray:
    """Those of every pair. If ``lone``, a pair that ``verify`` leaves inconclusive scores −∞."""
    boxed = verifier.method.black_boxes
    scores = verifier.rescore(cosines(samples), samples).scores[0] if boxed else verifier.score(samples, samples)
    if lone:
        doubted = torch.from_numpy(verifier.verify(samples, samples).outcomes == "inconclusive")
        scores.masked_fill_(doubted[:, None] | doubted, -torch.inf)
    return scores.numpy()[np.triu(np.not_equal.outer(samples.subjects, samples.subjects))]


def reached(verifier: Verifier, samples: Samples, fmr: float = FMR) -> float:
    return float((impostor_scores(verifier, samples) >= verifier.threshold(fmr)).mean() / fmr)


def move(source: str, target: str) -> list[float]:
    """One row of :func:`moves`."""
    verifier, tests, cohort = trained_on(source), folds(target)[1], pack(target).replace(subjects=None)
    found = judge([verifier] * len(tests), tests)
    lone = np.concatenate([impostor_scores(verifier, test, lone=True) for test in tests]) >= verifier.threshold(FMR)
    row = [found.eer / plain(target, "raw").eer, found.accepted.mean() / FMR, lone.mean() / FMR]
    row += [(found.impostor >= verifier.threshold(fmr, cohort=cohort)).mean() / fmr for fmr in (FMR, FMR / 10)]
    gallery = tests[0][places(tests[0]) == 0][:100]
    named = verifier.identify(folds(target)[0][0].replace(subjects=None), gallery, _FPIR, cohort).people != ""
    return [*row, named.mean() / _FPIR]


def moves() -> Rows:
    """Trained on one set, and run on another without adapting"""
    yield ["trained on", "run on", "EER ÷ raw", "threshold alone", "lone pairs", "cohort", "for 0.01%", "FPIR for 5%"]
    for source, target in permutations(PACKS, 2):
        yield [source, target, *move(source, target)]


def at_home() -> Rows:
    """Decisions on unseen people of the training kind"""
    yield ["pack", "pairs inconclusive, in %", "genuine matches kept, in %"]
    for name in PACKS:
        open_pairs, kept = [], []
        for verifier, test in zip(models(name), folds(name)[1], strict=True):
            sure = verifier.verify(test, test).outcomes != "inconclusive"
            genuine = np.triu(np.equal.outer(test.subjects, test.subjects), 1)
            accepted = genuine & (verifier.score(test, test).numpy() >= verifier.threshold(FMR))
            open_pairs.append(1 - sure.mean() ** 2)
            kept.append(np.outer(sure, sure)[accepted])
        yield [name, 100 * np.mean(open_pairs), 100 * np.concatenate(kept).mean()]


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
