"""The seven protocols of the BANCA database."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from qfr_torch.comparisons import Comparisons
from qfr_torch.data.assembly import define_trials
from qfr_torch.errors import InputError
from qfr_torch.samples import Samples
from qfr_torch.trials import Trials


class Sessions(NamedTuple):
    """Which sessions enrol, and which give the client and the impostor trials; and paper 2's kind of thresholds."""

    enrolment: tuple[int, ...]
    client: tuple[int, ...]
    impostor: range
    thresholds: str


_POOLED = (2, 3, 4, 6, 7, 8, 10, 11, 12)
BANCA = {
    "banca_mc": Sessions((1,), (2, 3, 4), range(1, 5), "client"),
    "banca_md": Sessions((5,), (6, 7, 8), range(5, 9), "client"),
    "banca_ma": Sessions((9,), (10, 11, 12), range(9, 13), "client"),
    "banca_ud": Sessions((1,), (6, 7, 8), range(5, 9), "global"),
    "banca_ua": Sessions((1,), (10, 11, 12), range(9, 13), "global"),
    "banca_p": Sessions((1,), _POOLED, range(1, 13), "global"),
    "banca_g": Sessions((1, 5, 9), _POOLED, range(1, 13), "client"),
}


def is_banca(samples: Samples | None) -> bool:
    """Whether ``samples`` have the columns that BANCA's file names give."""
    return samples is not None and samples.groups is not None and {"session", "claimed"} <= samples.extra.keys()


def banca_trials(samples: Samples | None, protocol: str) -> Trials:
    """Each probe against the template of the person whom it claims to be, with the world set beside them."""
    if samples is None or not is_banca(samples):
        raise InputError(f"{protocol} needs BANCA's file names, such as 1021_f_g2_s05_1026_en_3")
    sessions, session = BANCA[protocol], samples.extra["session"].astype(int)
    world, honest = samples.groups == "world", samples.extra["claimed"].astype(str) == samples.subjects
    enrols = ~world & honest & np.isin(session, sessions.enrolment)
    probes = ~world & np.where(honest, np.isin(session, sessions.client), np.isin(session, sessions.impostor))
    roles = np.where(enrols, "enrol", np.where(probes, "probe", "train"))
    sides = Samples(names=samples.names[probes]), Samples(names=samples.extra["claimed"][probes])
    claims = Comparisons(torch.empty(0, len(sides[0])), *sides, pairs=torch.arange(len(sides[0])).expand(2, -1))
    return replace(define_trials(samples.replace(roles=roles)[world | enrols | probes], listed=claims), clients=True)
