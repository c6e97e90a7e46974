"""``Verifier.score`` with every method, encoding included."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import FEATURES, Row, bare_product, faces, model, seconds
from qfr_torch import Samples
from qfr_torch.training.recipes import METHODS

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
    peer = seconds(partial(asnorm_and_qmf, probes, gallery, faces(2048, 3)), repeats=1)
    yield Row("`score`, 16,384², `bilinear`", times["bilinear"], "AS-norm + QMF in NumPy", peer, 5, 10)
    probes, gallery = probes[:3000], gallery[:7001]
    bare = bare_product(probes.embeddings, gallery.embeddings)
    for method in METHODS:
        yield Row(
            f"`score`, 3,000 × 7,001, `{method}`", seconds(partial(model(method).score, probes, gallery)), PEER, bare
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


def asnorm_and_qmf(probes: Samples, gallery: Samples, cohort: Samples) -> np.ndarray:
    """The usual recipe, vectorised: a·min + b·max costs one pass a feature, in blocks that stay in cache."""
    units = [
        each.embeddings.numpy() / each.embeddings.norm(dim=1, keepdim=True).numpy()
        for each in (probes, gallery, cohort)
    ]
    tops = [np.partition(side @ units[2].T, -300)[:, -300:] for side in units[:2]]
    (probe_mean, entry_mean), (probe_gain, entry_gain) = (
        [top.mean(1) for top in tops],
        [0.5 / top.std(1) for top in tops],
    )
    lowest, highest = np.random.default_rng(0).standard_normal((2, FEATURES), np.float32)
    first, second = probes.features.numpy(), gallery.features.numpy().T.copy()
    scores, probe_sum, entry_sum = units[0] @ units[1].T, first @ highest, highest @ second
    for start in range(0, len(scores), 8):
        span = slice(start, start + 8)
        block = scores[span]
        block[:] = (block - probe_mean[span, None]) * probe_gain[span, None] + (block - entry_mean) * entry_gain
        block += probe_sum[span, None] + entry_sum
        for feature, weight in enumerate(lowest - highest):
            block += weight * np.minimum(first[span, feature, None], second[feature])
    return scores
