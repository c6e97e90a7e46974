"""Exact search, beside FAISS and NumPy on the raw cosine."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import faiss
import numpy as np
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
    for count, k, targets in ((2048, 10, (2, 4) if quick else (1, 1.25)), (300, 100, ())):
        ours = seconds(partial(model().search, probes[:count], enrolled, k))
        theirs = seconds(partial(index.search, F.normalize(probes.embeddings[:count]).numpy(), k), repeats=2)
        yield Row(f"`search`, top {k}, {count:,} × 200,000", ours, "FAISS `IndexFlatIP`", theirs, *targets)

    for count, native in product((1, 16), (True, False)):
        few, capabilities = probes[:count], dict(torch.cpu.get_capabilities())
        if native and not (capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")):
            continue
        hidden = capabilities | {"avx512_bf16": native, "amx_bf16": False}
        with mock.patch.object(torch.cpu, "get_capabilities", lambda hidden=hidden: hidden):
            ours = seconds(partial(model().search, few, enrolled), 20)
        theirs = seconds(partial(_by_numpy, few.embeddings.numpy(), gallery.embeddings.numpy()), 20)
        job = f"`search`, top 10, {count} × 200,000, {'with' if native else 'without'} bfloat16"
        yield Row(job, ours, "NumPy's product and `argpartition`", theirs, *((1.4, 2) if native else (0.9,)))


def _by_numpy(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    return np.argpartition(probes @ gallery.T, -10)[:, -10:]
