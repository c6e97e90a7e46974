"""Synthetic lists of IJB-B's size and form, through the command line."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_curve

from benchmarks.harness import Row, qfr


def write_lists(
    folder: Path, images: int = 227_630, templates: int = 12_115, pairs: int = 8_010_270, size: int = 512
) -> list[str]:
    """Writes embeddings and the three lists, and returns the options that name them."""
    generator, people = np.random.default_rng(0), np.arange(templates) % (templates // 7)
    owners = np.sort(np.concatenate([np.arange(templates), generator.integers(templates, size=images - templates)]))
    media, spread = (
        3 * owners + generator.integers(3, size=images),
        generator.uniform(0, 0.13, (templates, 1)) * size**0.5,
    )
    centres = generator.standard_normal((templates, size), np.float32)
    centres = (centres[people] + spread * np.roll(centres, 1, 1)).astype(np.float32)
    np.save(folder / "features.npy", centres[owners] + generator.standard_normal((images, size), np.float32))
    rows = zip(range(1, images + 1), owners + 1, media, strict=True)
    (folder / "face_tid_mid.txt").write_text("".join(f"{n}.jpg {template} {medium}\n" for n, template, medium in rows))
    points = "38.2 51.6 73.5 51.5 56.0 71.7 41.5 92.3 70.7 92.2"
    (folder / "name_5pts_score.txt").write_text("".join(f"{n}.jpg {points} 0.99\n" for n in range(1, images + 1)))
    # The first template of each person is enrolled, and each of the others meets its own and some strangers'.
    probes = np.arange(pairs) % (templates - templates // 7) + templates // 7
    enrolled = (people[probes] + np.arange(pairs) // (templates - templates // 7)) % (templates // 7)
    listed = np.column_stack([enrolled + 1, probes + 1, people[probes] == enrolled])
    np.savetxt(folder / "template_pair_label.txt", listed[np.argsort(enrolled, kind="stable")], "%d")
    names = {"data.path": "features.npy", "data.labels": "face_tid_mid.txt", "data.features": "name_5pts_score.txt"}
    return [f"{option}={folder / name}" for option, name in (names | {"trials": "template_pair_label.txt"}).items()]


def literal_scores(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and the cosines of templates that are the sums of their media's means."""
    features = np.load(folder / "features.npy")
    templates, media = np.loadtxt(folder / "face_tid_mid.txt", int, usecols=(1, 2), unpack=True)
    pooled = np.zeros((templates.max() + 1, features.shape[1]))
    for template in np.unique(templates):
        rows = np.flatnonzero(templates == template)
        total = sum(features[rows[media[rows] == medium]].mean(0) for medium in np.unique(media[rows]))
        pooled[template] = total / np.linalg.norm(total)
    first, second, labels = np.loadtxt(folder / "template_pair_label.txt", int, unpack=True)
    return labels, (pooled[: first.max() + 1] @ pooled.T)[first, second]


def rows(folder: Path) -> Iterator[Row]:
    elapsed, peak = qfr("evaluate", *write_lists(folder), f"out={folder / 'out'}")
    found = json.loads((folder / "out" / "metrics.json").read_text())["methods"]["raw"]["tar_at_far"]
    far, tar, _ = roc_curve(*literal_scores(folder), drop_intermediate=False)
    np.testing.assert_allclose([*found.values()], [tar[far <= float(rate)].max() for rate in found], atol=2e-4)
    yield Row("`qfr evaluate`, lists of IJB-B's size", elapsed, "the limit", 120, must=1, cost=True)
    yield Row("its peak memory", peak, "the limit", 3, must=1, cost=True, unit="GB")
