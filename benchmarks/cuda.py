"""Scoring, search, counting and fitting on a GPU, if there is one."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import Row, faces, model, seconds
from qfr_torch import Samples, fit
from qfr_torch.data.assembly import define_trials
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.trial_scorer import TrialScorer


def rows(_: Path) -> Iterator[Row]:
    if torch.cuda.is_available():
        yield from (row for group in (_scoring, _search, _counting_and_fitting) for row in group())


def _scoring() -> Iterator[Row]:
    for size, method, targets in (
        (65_536, "bilinear", (3, 4)),
        (16_384, "bilinear", (2, 3)),
        (16_384, "bn_discrete", ()),
        (16_384, "gd", ()),
    ):
        verifier, probes, gallery = deepcopy(model(method)).cuda(), _on_gpu(faces(size, 1)), _on_gpu(faces(size, 2))
        expected = model(method).score(probes[:256], gallery)
        torch.testing.assert_close(verifier.score(probes, gallery)[:256].cpu(), expected, atol=1e-3, rtol=0)
        ours, bare = (
            seconds(partial(verifier.score, probes, gallery)),
            seconds(partial(torch.mm, probes.embeddings, gallery.embeddings.T)),
        )
        yield Row(f"CUDA `score`, {size:,}², `{method}`", ours, "float32 `torch.mm`", bare, *targets)


def _search() -> Iterator[Row]:
    verifier, probes, gallery = deepcopy(model()).cuda(), _on_gpu(faces(2048, 1)), _on_gpu(faces(1_000_000, 3))
    enrolled, expected = verifier.enrol(gallery), model().search(probes[:64], gallery)[0]
    torch.testing.assert_close(verifier.search(probes, enrolled)[0][:64].cpu(), expected, atol=1e-3, rtol=0)
    for count, kind, targets in ((2048, torch.float16, (2, 4)), (1, torch.float32, (0.5, 1))):
        first, second = probes.embeddings[:count].to(kind), gallery.embeddings.to(kind)
        ours, bare = (
            seconds(partial(verifier.search, probes[:count], enrolled)),
            seconds(lambda a=first, b=second: (a @ b.T).topk(10)),
        )
        yield Row(f"CUDA `search`, top 10, {count:,} × 1,000,000", ours, f"`mm` and `topk` in {kind}", bare, *targets)


def _counting_and_fitting() -> Iterator[Row]:
    trials = define_trials(faces(447_220, 1))
    scorer = TrialScorer(Scorer.of(deepcopy(model()).cuda()), trials)
    yield Row(
        "CUDA, counting 1e11 pairs", seconds(partial(scorer.distributions, trials), 1), "2e10 a second", 5, 1, 3.5
    )
    samples = faces(1_000_000, 1)
    ours, cores = (seconds(partial(fit, samples, device=device), 1) for device in ("cuda", "cpu"))
    yield Row("CUDA `fit`, 1,000,000 images", ours, "the same machine's cores", cores, 3, 10)


def _on_gpu(samples: Samples) -> Samples:
    return samples.replace(embeddings=samples.embeddings.cuda(), features=samples.features.cuda())
