"""The seven protocols of the BANCA database, whose sessions 1–4 are controlled, 5–8 degraded and 9–12 adverse."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials
from qfr_torch.evaluation.protocols.folds import Groups


def is_banca(samples: Samples | None) -> bool:
    """Whether ``samples`` have the columns that BANCA's file names give."""
    return samples is not None and samples.groups is not None and {"session", "claimed"} <= samples.extra.keys()


class Banca(Groups):
    """Each probe against the template of the person whom it claims to be, with the world set beside them."""

    enrolment_sessions: ClassVar[Sequence[int]] = (1,)
    probe_sessions: ClassVar[range] = range(1, 13)
    """Impostors come from all of these, and clients from all but each condition's first."""

    def trials(
        self, samples: Samples | None, scores: Comparisons | None, listed: Comparisons | None, seed: int
    ) -> Trials:
        if scores is not None or listed is not None:
            raise InputError("BANCA's protocols make their own templates and trials; leave out data.scores and trials")
        if samples is None or not is_banca(samples):
            raise InputError("BANCA's protocols need its file names, such as 1021_f_g2_s05_1026_en_3")
        session = samples.extra["session"].astype(int)
        world, honest = samples.groups == "world", samples.extra["claimed"].astype(str) == samples.subjects
        enrols = ~world & honest & np.isin(session, self.enrolment_sessions)
        probes = ~world & np.isin(session, self.probe_sessions) & ~(honest & (session % 4 == 1))
        roles = np.where(enrols, "enrol", np.where(probes, "probe", "train"))
        sides = Samples(names=samples.names[probes]), Samples(names=samples.extra["claimed"][probes])
        claims = Comparisons(torch.empty(0, len(sides[0])), *sides, pairs=torch.arange(len(sides[0])).expand(2, -1))
        return replace(
            define_trials(samples.replace(roles=roles)[world | enrols | probes], listed=claims), clients=True
        )


class MatchedControlled(Banca):
    probe_sessions, thresholds = range(1, 5), "client"


class MatchedDegraded(Banca):
    enrolment_sessions, probe_sessions, thresholds = (5,), range(5, 9), "client"


class MatchedAdverse(Banca):
    enrolment_sessions, probe_sessions, thresholds = (9,), range(9, 13), "client"


class UnmatchedDegraded(Banca):
    probe_sessions = range(5, 9)


class UnmatchedAdverse(Banca):
    probe_sessions = range(9, 13)


class Pooled(Banca):
    """Controlled images enrol, and all conditions probe."""


class Grand(Banca):
    enrolment_sessions, thresholds = (1, 5, 9), "client"
