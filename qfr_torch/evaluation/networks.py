"""Bringing another network's embeddings of the same images onto the same trials."""

import numpy as np

from qfr_torch.base.errors import InputError
from qfr_torch.data.names import locate
from qfr_torch.data.samples import NUMERIC, Samples


def embedded_like(samples: Samples, other: Samples, where: str) -> Samples:
    """The rows and labels of ``samples`` with the numbers of ``other``: by name, or without names row for row."""
    if other.embeddings is None or samples.embeddings is None:
        raise InputError(f"{where}: versus= compares embeddings, which it or data.path lacks")
    if other.has_names and samples.has_names and not np.array_equal(other.names, samples.names):
        other = other[locate(samples.names, other, where)]
    elif len(other) != len(samples):
        raise InputError(f"{where} has {len(other):,} rows for {len(samples):,} images; give the same ones, or names")
    labels = [each.subjects for each in (samples, other) if each.subjects is not None]
    if len(labels) == 2 and len(np.unique(np.column_stack(labels), axis=0)) > len(np.unique(labels[0])):
        raise InputError(f"{where} has other people in its rows than data.path; give the same images, in one order")
    own = (
        (*NUMERIC, "failures", "feature_names")
        if other.features is not None
        else ("embeddings", "perturbed", "failures")
    )
    return samples.replace(**{name: getattr(other, name) for name in own}, embedder=other.embedder)
