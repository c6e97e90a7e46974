"""The layout of Sadeghi and Kittler 2006: a world set, and two groups of clients that set each other's threshold."""

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import Trials, deal
from qfr_torch.evaluation.protocols.base import Protocol, Split, numbers_by_person


class Groups(Protocol):
    """Tests each group at the threshold of equal errors on the other."""

    def trials(
        self, samples: Samples | None, scores: Comparisons | None, listed: Comparisons | None, seed: int
    ) -> Trials:
        return define_trials(_with_groups(samples, seed), scores, listed)

    def tested_rows(self, trials: Trials, seed: int) -> dict[str, Tensor]:
        numbers_by_person(trials, "groups")
        masks = {name: torch.from_numpy(trials.rows.groups == name) for name in ("g1", "g2")}
        if not all(mask.any() for mask in masks.values()):
            raise InputError("this protocol needs people in both groups, g1 and g2")
        return masks

    def split(self, trials: Trials, name: str, tested: Tensor) -> Split:
        other = ~tested & torch.from_numpy(trials.rows.groups != "world")
        return Split(name, trials.among(tested), trials.among(~tested), trials.among(other))


def _with_groups(samples: Samples | None, seed: int) -> Samples:
    """``samples`` with what they lack of that layout.

    Half of the people are the world set and a quarter each group, and the first half of a client's images enrol.
    """
    if samples is None or samples.subjects is None:
        raise InputError("protocol=groups needs samples with subjects; give them with data.path=")
    people = samples.numbered().numpy()
    sizes = np.bincount(people)
    groups, roles = samples.groups, samples.roles
    if groups is None:
        groups = np.array(["world", "g1", "world", "g2"])[deal(torch.from_numpy(people), 4, seed).numpy()]
    if roles is None:
        place = np.lexsort((samples.names, people)).argsort() - (sizes.cumsum() - sizes)[people]
        roles = np.select([groups == "world", 2 * place < sizes[people]], ["train", "enrol"], "probe")
    return samples.replace(groups=groups, roles=roles)
