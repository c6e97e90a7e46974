"""The gradient direction, beside its literal sum and beside normalised correlation."""

from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.harness import Row, faces, seconds
from qfr_torch import GradientDirection
from qfr_torch.matchers import NormalisedCorrelation

PEERS_ROWS = 4


def rows(_: Path) -> Iterator[Row]:
    probes, templates = faces(4096, 1).embeddings, faces(4096, 2, images=1).embeddings
    gd, nc = GradientDirection(3 * float(templates.std())), NormalisedCorrelation()
    few, clients = probes[:1000], templates[:1000]
    torch.testing.assert_close(gd(few[:1], clients), literal(few[:1], clients, gd.sigma), atol=1e-3, rtol=1e-3)
    theirs = seconds(lambda: literal(few[:PEERS_ROWS], clients, gd.sigma), 1) * len(few) / PEERS_ROWS
    yield Row(
        "GD, 1,000 probes and clients",
        seconds(lambda: gd(few, clients)),
        f"Eq. 5 summed, scaled from {PEERS_ROWS} rows",
        theirs,
        100,
    )
    yield Row(
        "GD, 4,096²",
        seconds(lambda: gd(probes, templates), 9),
        "NC",
        seconds(lambda: nc(probes, templates), 9),
        6,
        4,
        cost=True,
    )


def literal(probes: torch.Tensor, templates: torch.Tensor, sigma: float) -> torch.Tensor:
    """Each client's own weighted sum over the others, as one M × M × d product a probe."""
    scores = []
    for probe in probes:
        closeness = -(probe - templates).square().sum(1) / (2 * sigma**2)
        weights = closeness.repeat(len(templates), 1).fill_diagonal_(-torch.inf).softmax(1)
        gradients = weights @ templates - templates
        scores.append(-torch.linalg.vecdot(probe - templates, gradients).abs() / gradients.norm(dim=1))
    return torch.stack(scores)
