"""Protocols: which people train, which set the threshold, and which test."""

import numpy as np

from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.evaluation.protocols.banca import (
    Grand,
    MatchedAdverse,
    MatchedControlled,
    MatchedDegraded,
    Pooled,
    UnmatchedAdverse,
    UnmatchedDegraded,
    is_banca,
)
from qfr_torch.evaluation.protocols.base import Protocol
from qfr_torch.evaluation.protocols.folds import AllTrials, Folds, Groups, LeaveOnePersonOut, ListFolds

PROTOCOLS: dict[str, type[Protocol]] = {
    "folds": Folds,
    "list": ListFolds,
    "loso": LeaveOnePersonOut,
    "groups": Groups,
    "all": AllTrials,
    "banca_mc": MatchedControlled,
    "banca_md": MatchedDegraded,
    "banca_ma": MatchedAdverse,
    "banca_ud": UnmatchedDegraded,
    "banca_ua": UnmatchedAdverse,
    "banca_p": Pooled,
    "banca_g": Grand,
}


def suitable_protocol(samples: Samples | None, listed: Comparisons | None, fitted: bool) -> str:
    """The protocol for ``samples``, given any ``listed`` pairs and whether any method must be ``fitted``."""
    if not fitted and (samples is None or listed or samples.subjects is None):
        return "all"
    if listed is not None and listed.folds is not None and listed.folds.any():
        return "list"
    if is_banca(samples) and not listed:
        return "banca_p"
    grouped = samples is not None and samples.groups is not None and np.isin(["g1", "g2"], samples.groups).all()
    return "groups" if grouped else "folds"
