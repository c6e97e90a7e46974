"""The exact EER, beside scikit-learn."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_curve

from benchmarks.harness import Row, seconds
from qfr_torch import metrics


def rows(_: Path) -> Iterator[Row]:
    for count, share, targets in ((10**7, 0.01, (25, 60)), (10**7, 0.5, (25, 60)), (10**4, 0.1, ())):
        generator = np.random.default_rng(0)
        labels = generator.random(count) < share
        scores = generator.normal(2.5 * labels)
        genuine, impostor = scores[labels], scores[~labels]
        np.testing.assert_allclose(metrics.eer(genuine, impostor), peer(labels, scores), atol=1e-9)
        ours, theirs = seconds(partial(metrics.eer, genuine, impostor), 9), seconds(partial(peer, labels, scores), 1)
        yield Row(
            f"`metrics.eer`, {count:,} scores, {share:.0%} genuine",
            ours,
            "scikit-learn's `roc_curve`",
            theirs,
            *targets,
        )


def peer(labels: np.ndarray, scores: np.ndarray) -> float:
    fmr, tmr, _ = roc_curve(labels, scores, drop_intermediate=False)
    crossing = np.abs(fmr + tmr - 1).argmin()
    return (fmr[crossing] + 1 - tmr[crossing]) / 2
