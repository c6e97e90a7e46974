"""Telling who is who from a column, or from names, that nothing marks as the subjects."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
import torch
import torch.nn.functional as F

from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance
from qfr_torch.io.columns import Column
from qfr_torch.io.folders import with_people
from qfr_torch.io.roles import Roles
from qfr_torch.metrics.rates import eer

PERSON = re.compile(
    r"(subject|person|people|identity|identities|class(es)?|label|speaker|target|user)s?(_?(id|name)s?)?|y|pid"
)
_NO_PERSON = re.compile(
    r"(.*_)?(cam|camera|device|sensor|site|location|source|dataset|set|split|session|date|time|year|sex|gender|age|race"
    r"|ethnicity|country|pose|light|lighting|expression|emotion|glasses|mask|type|quality|model|tags|faces)s?(_.*)?"
)
_MOST_COMPARED, _MOST_ERRORS = 1500, 0.3
"""The weakest matcher of the research data has an equal error rate of 23%, and sex or a camera gives over 35%."""


def guess_subject(
    roles: Roles, samples: Samples, candidates: list[Column], values: Callable[[Column], np.ndarray], vouched: bool
) -> Column | None:
    """The one of ``candidates`` whose ``values`` are people.

    They repeat, and the faces that share one are alike. A title such as ``identity`` needs neither, and a lone
    candidate that is ``vouched`` for by the rest of its file need only repeat.
    """

    def fitting(free: list[Column]) -> list[Column]:
        own = [column for column in candidates if not _NO_PERSON.fullmatch(column.key)]
        titled = [column for column in own if PERSON.fullmatch(column.key)]
        found = titled or [column for column in own if _repeats(values(column))]
        # A number and a name for the same people are one reading, and the name is the more telling.
        by_grouping = {
            first_appearance(values(each))[1].tobytes(): each
            for each in sorted(found, key=lambda each: not each.numeric)
        }
        found = list(by_grouping.values())
        if len(found) == 1 and (titled or vouched):
            return found
        alike = [column for column in found if _groups_faces(samples, values(column))]
        return alike or (found if titled or vouched else [])

    return roles.guessed("subject", fitting)


def with_people_in_names(roles: Roles, samples: Samples, names: np.ndarray, vouched: bool) -> Samples:
    """``samples`` with the people that the folders or beginnings of their ``names`` tell, if any of those repeat."""
    if samples.subjects is not None or "subject" in roles.taken:
        return samples
    named = with_people(samples, [PurePosixPath(name.replace("\\", "/")) for name in names.tolist()])
    if (
        named.subjects is None
        or not _repeats(named.subjects)
        or not (vouched or _groups_faces(samples, named.subjects))
    ):
        return samples
    roles.remark(f"the subject from each name, as {str(named.subjects[0])[:40]!r} from {str(names[0])[-40:]!r}")
    return named


def _repeats(values: np.ndarray) -> bool:
    return 1 < len(np.unique(values)) < len(values)


def _groups_faces(samples: Samples, values: np.ndarray) -> bool:
    if samples.embeddings is None:
        return False
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    order = np.argsort(places, kind="stable")
    few_of_each = np.arange(len(order)) - np.searchsorted(places[order], places[order]) < 30
    rows = order[few_of_each & (sizes[places[order]] > 1)][:_MOST_COMPARED]
    units = F.normalize(samples.embeddings[rows].float().nan_to_num(0, 0, 0))
    units = F.normalize(units - units.mean(0))
    first, second = torch.triu_indices(len(rows), len(rows), 1).numpy()
    scores, same = (units @ units.T).numpy()[first, second], places[rows][first] == places[rows][second]
    return 0 < same.sum() < len(same) and eer(scores[same], scores[~same]) < _MOST_ERRORS
