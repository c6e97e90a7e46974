"""``Verifier.score`` with every method, encoding included."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch.nn.functional as F

from benchmarks.harness import FEATURES, Row, bare_product, faces, model, seconds
from qfr_torch import Samples
from qfr_torch.numerics.blocks import spans
from qfr_torch.training.options import known_methods

TARGETS = {"bilinear": (0.75, 0.9), "bn_continuous": (0.7, 0.9), "bn_discrete": (0.3, 0.5)}
PEER = "bare float32 product"


def rows(_: Path) -> Iterator[Row]:
    probes, gallery = faces(16_384, 1), faces(16_384, 2)
    times = {}
    for method, targets in TARGETS.items():
        times[method] = seconds(partial(model(method).score, probes, gallery))
        yield Row(
            f"`score`, 16,384², `{method}`",
            times[method],
            PEER,
            bare_product(probes.embeddings, gallery.embeddings),
            *targets,
        )
    for tuned, name, targets in ((False, "", (5, 10)), (True, ", rewritten for the cache", ())):
        peer = seconds(partial(asnorm_and_qmf, probes, gallery, faces(2048, 3), tuned), repeats=1)
        yield Row("`score`, 16,384², `bilinear`", times["bilinear"], f"AS-norm + QMF in NumPy{name}", peer, *targets)
    probes, gallery = probes[:3000], gallery[:7001]
    bare = bare_product(probes.embeddings, gallery.embeddings)
    for method in sorted(known_methods()):
        ours = seconds(partial(model(method).score, probes, gallery), 15 if method == "bilinear" else 5)
        yield Row(
            f"`score`, 3,000 × 7,001, `{method}`", ours, PEER, bare, *((0.65, 0.8) if method == "bilinear" else ())
        )
    few, enrolled = probes[:100], model().enrol(gallery)
    yield Row(
        "`score`, 100², `bilinear`",
        seconds(lambda: model().score(few, few), 200),
        PEER,
        bare_product(few.embeddings, few.embeddings),
    )
    one, other = probes[0], gallery[0]
    yield Row(
        "`score`, 1 × 7,001 enrolled",
        seconds(lambda: model().score(one, enrolled), 200),
        PEER,
        bare_product(one.embeddings, gallery.embeddings),
    )
    median = float(np.median([seconds(lambda: model().score_pairs(one, other), 20) for _ in range(5)]))
    yield Row("`score_pairs`, one pair", median, "a millisecond", 1e-3, must=1, cost=True)


def asnorm_and_qmf(probes: Samples, gallery: Samples, cohort: Samples, tuned: bool) -> np.ndarray:
    """The usual recipe, vectorised over 1,024 probes at a time.

    If ``tuned``, blocks stay in cache, and a·min + b·max is b·(p + g) + (a − b)·min, which is one pass a feature.
    """
    units = [F.normalize(each.embeddings).numpy() for each in (probes, gallery, cohort)]
    tops = [np.partition(side @ units[2].T, -300)[:, -300:] for side in units[:2]]
    means, gains = [top.mean(1) for top in tops], [0.5 / top.std(1) for top in tops]
    lowest, highest = np.random.default_rng(0).standard_normal((2, FEATURES), np.float32)
    first, second = probes.features.numpy(), gallery.features.numpy().T.copy()
    scores, sums = units[0] @ units[1].T, (first @ highest, highest @ second)
    for rows in spans(len(scores), 8 if tuned else 1024):
        block = scores[rows]
        block[:] = (block - means[0][rows, None]) * gains[0][rows, None] + (block - means[1]) * gains[1]
        if tuned:
            block += sums[0][rows, None] + sums[1]
        for probe, entry, low, high in zip(first[rows].T[..., None], second, lowest, highest, strict=True):
            if tuned:
                block += (low - high) * np.minimum(probe, entry)
            else:
                block += low * np.minimum(probe, entry) + high * np.maximum(probe, entry)
    return scores
