"""How much of exact search survives each way of using a FAISS index, on unseen people of a pack of real faces.

Run it as ``python -m benchmarks.indexes PACK.npz``.
"""

import sys

import faiss
import numpy as np
import torch.nn.functional as F

from qfr_torch import Samples, Verifier, fit


def first_ranked(verifier: Verifier, probes: Samples, gallery: Samples) -> dict[str, np.ndarray]:
    """Each probe's best gallery entry, by each kind of search."""

    def top(
        description: str, queries: np.ndarray, entries: np.ndarray, k: int, metric: int, beam: int = 0
    ) -> np.ndarray:
        index = faiss.index_factory(entries.shape[1], description, metric)
        index.train(entries)
        index.add(entries)
        if beam:
            index.hnsw.efSearch = beam
        return index.search(queries, k)[1]

    def reranked(candidates: np.ndarray) -> np.ndarray:
        return verifier.rerank(probes, gallery, candidates)[1][:, 0].numpy()

    cosine = [F.normalize(side.embeddings.float()).numpy() for side in (probes, gallery)]
    vectors = verifier.vectors(probes, "probe").numpy(), verifier.vectors(gallery, "gallery").numpy()
    inner = faiss.METRIC_INNER_PRODUCT
    return {
        "exact search": verifier.search(probes, gallery, k=1)[1][:, 0].numpy(),
        "cosine, flat, top 100, reranked": reranked(top("Flat", *cosine, 100, inner)),
        "cosine, HNSW32 (efSearch 128), top 100, reranked": reranked(top("HNSW32", *cosine, 100, inner, 128)),
        "exported, flat": top("Flat", *vectors, 1, inner)[:, 0],
        "exported, HNSW32 (efSearch 16)": top("HNSW32", *vectors, 1, inner, 16)[:, 0],
        "exported, HNSW32 (efSearch 128)": top("HNSW32", *vectors, 1, inner, 128)[:, 0],
        "exported, PQ32": top("PQ32x6np", *vectors, 1, inner)[:, 0],
        "exported, PQ32, top 100, reranked": reranked(top("PQ32x6np", *vectors, 100, inner)),
    }


def main(path: str) -> None:
    """Trains on two folds, and enrols the first image of everyone in the others."""
    samples = Samples.load(path)
    seen = np.isin(samples.folds, np.unique(samples.folds)[:2])
    verifier, unseen = fit(samples[seen]), samples[~seen]
    enrolled = np.isin(np.arange(len(unseen)), np.unique(unseen.subjects, return_index=True)[1])
    probes, gallery = unseen[~enrolled], unseen[enrolled]
    firsts = first_ranked(verifier, probes, gallery)
    exact = firsts["exact search"]
    correct = gallery.subjects[exact] == probes.subjects
    print(f"{len(probes):,} probes in a gallery of {len(gallery):,}\n")
    print("| search | same first hit | correct first hits kept | rank 1 |\n|---|--:|--:|--:|")
    for name, found in firsts.items():
        same, right = found == exact, gallery.subjects[found] == probes.subjects
        print(f"| {name} | {same.mean():.1%} | {same[correct].mean():.1%} | {right.mean():.1%} |")


if __name__ == "__main__":
    main(sys.argv[1])
