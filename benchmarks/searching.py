"""Exact search, beside FAISS on the raw cosine."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import faiss
import torch
import torch.nn.functional as F

from benchmarks.harness import DIMENSION, Row, faces, model, seconds


def rows(_: Path) -> Iterator[Row]:
    everyone = faces(202_048, 1)
    searching = torch.arange(len(everyone)) % 98 == 0
    searching[98 * 2048 :] = False
    probes, gallery = everyone[searching], everyone[~searching]
    enrolled, index = model().enrol(gallery), faiss.IndexFlatIP(DIMENSION)
    index.add(F.normalize(gallery.embeddings).numpy())
    expected = model().score(probes[:64], enrolled).topk(10).values
    torch.testing.assert_close(model().search(probes[:64], enrolled)[0], expected, atol=1e-3, rtol=0)
    quick = any(
        torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "avx512_vnni", "avx_vnni")
    )
    for count, k, targets in ((2048, 10, (2, 4) if quick else (1, 1.25)), (300, 100, ()), (1, 10, ())):
        ours = seconds(partial(model().search, probes[:count], enrolled, k))
        theirs = seconds(partial(index.search, F.normalize(probes.embeddings[:count]).numpy(), k), repeats=2)
        yield Row(f"`search`, top {k}, {count:,} × 200,000", ours, "FAISS `IndexFlatIP`", theirs, *targets)
