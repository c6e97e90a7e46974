"""The 18-state network on given scores, beside the same model in pomegranate."""

from collections.abc import Iterator
from pathlib import Path

import torch
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel

from benchmarks.harness import Row, faces, model, seconds
from qfr_torch import Comparisons, Samples, Verifier, fit
from qfr_torch.model.scorer import Scorer

SIDE, PEERS_ROWS = 16_384, 128


def rows(_: Path) -> Iterator[Row]:
    training, samples = faces(2000, 99), faces(SIDE, 1)
    verifier = fit(training.replace(embeddings=None), "bn_discrete", scores=_black_box(training))
    given = _black_box(samples)
    ours = seconds(lambda: verifier.rescore(given, samples))
    states = Scorer.of(verifier).encode(samples, "probe").codes["states"].detach()

    def peer() -> torch.Tensor:
        return _pomegranate(verifier, given.scores[0, :PEERS_ROWS], states[:PEERS_ROWS], states)

    torch.testing.assert_close(peer(), verifier.rescore(given, samples).scores[0, :PEERS_ROWS], atol=2e-3, rtol=1e-3)
    theirs = seconds(peer) * SIDE / PEERS_ROWS
    yield Row("`rescore`, 16,384², `bn_discrete`", ours, f"pomegranate, scaled from {PEERS_ROWS} rows", theirs, 30, 60)


def _black_box(samples: Samples) -> Comparisons:
    return Comparisons(model("raw").score(samples, samples), samples, samples)


@torch.no_grad()
def _pomegranate(verifier: Verifier, scores: torch.Tensor, probes: torch.Tensor, gallery: torch.Tensor) -> torch.Tensor:
    """Each class is a mixture of nine Gaussians, whose weights the two images' features give as priors."""
    priors = (probes[:, None, :, None] * gallery[None, :, None, :]).flatten(0, 1).flatten(1)
    standard, classes = verifier.backend.standardise(scores).reshape(-1, 1), []
    for means, deviations in zip(*verifier.backend.score_cpd.gaussians(), strict=True):
        parts = [
            Normal(mean[None], deviation[None].square(), covariance_type="diag", check_data=False)
            for mean, deviation in zip(means.flatten(), deviations.flatten(), strict=True)
        ]
        classes.append(GeneralMixtureModel(parts, check_data=False).log_probability(standard, priors=priors))
    return verifier.calibration((classes[1] - classes[0]).view_as(scores))
