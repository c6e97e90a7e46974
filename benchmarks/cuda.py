"""Scoring and search on a GPU, if there is one."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import Row, faces, model, seconds
from qfr_torch import Samples


def rows(_: Path) -> Iterator[Row]:
    if not torch.cuda.is_available():
        return
    probes, gallery = _on_gpu(faces(65_536, 1)), _on_gpu(faces(65_536, 2))
    bare = seconds(lambda: probes.embeddings @ gallery.embeddings.T)
    for method, targets in (("bilinear", (1, 2)), ("bn_discrete", ())):
        verifier = deepcopy(model(method)).cuda()
        expected = model(method).score(probes[:256], gallery)
        torch.testing.assert_close(verifier.score(probes, gallery)[:256].cpu(), expected, atol=1e-3, rtol=0)
        yield Row(
            f"CUDA `score`, 65,536², `{method}`",
            seconds(partial(verifier.score, probes, gallery)),
            "`torch.mm`",
            bare,
            *targets,
        )
    verifier, probes, gallery = deepcopy(model()).cuda(), probes[:2048], _on_gpu(faces(1_000_000, 3))
    enrolled, expected = verifier.enrol(gallery), model().search(probes[:64], gallery)[0]
    torch.testing.assert_close(verifier.search(probes, enrolled)[0][:64].cpu(), expected, atol=1e-3, rtol=0)
    ours, bare = (
        seconds(lambda: verifier.search(probes, enrolled)),
        seconds(lambda: (probes.embeddings @ gallery.embeddings.T).topk(10)),
    )
    yield Row("CUDA `search`, top 10, 2,048 × 1,000,000", ours, "`torch.mm` and `topk`", bare, 1, 2)


def _on_gpu(samples: Samples) -> Samples:
    return samples.replace(embeddings=samples.embeddings.cuda(), features=samples.features.cuda())
