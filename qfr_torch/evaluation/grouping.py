"""Error rates for each group, such as a camera or a site, at one shared threshold."""

from dataclasses import dataclass

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.data.samples import Samples, composed
from qfr_torch.data.trials import Trials
from qfr_torch.model.trial_scorer import TrialScorer

MOST_GROUPS = 64


@dataclass(frozen=True)
class Grouping:
    """The groups of one column. A numeric column with many values is cut at its quartiles, ``edges``.

    Attributes:
        of_people: Whether each person is in one group, as with sex. A group's pairs then have both images in it, since
            its impostors are the hard ones. Otherwise, as with a camera, they have either image in it.
    """

    column: str
    names: list[str]
    edges: np.ndarray | None
    of_people: bool

    @staticmethod
    def of(samples: Samples, column: str) -> "Grouping":
        """The grouping of all the data, which every split then shares."""
        values, edges = samples.column(column), None
        names = np.unique(composed(values.astype(str))).tolist()
        if values.dtype.kind in "fiu" and len(names) > MOST_GROUPS // 4:
            edges = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75]))
            names = [f"under {edges[0]:.3g}", *(f"from {edge:.3g}" for edge in edges), "unknown"]
        if len(names) > MOST_GROUPS:
            raise InputError(f"report.by takes up to {MOST_GROUPS} groups, and {column!r} has {len(names):,}")
        numbers = Grouping(column, names, edges, False).numbers(samples)
        people = samples.names if samples.subjects is None else samples.subjects
        memberships = np.unique(np.column_stack([people, numbers]), axis=0)
        return Grouping(column, names, edges, len(memberships) == len(np.unique(people)))

    def numbers(self, samples: Samples) -> np.ndarray:
        """Each row's group."""
        values = samples.column(self.column)
        if self.edges is None:
            return np.searchsorted(self.names, composed(values.astype(str)))
        return np.where(np.isnan(values), len(self.names) - 1, np.digitize(values, self.edges))

    def count(self, scorer: TrialScorer, trials: Trials, threshold: float) -> np.ndarray:
        """(groups, 2, 2) counts of pairs, by whether they are genuine and whether they were accepted."""
        size, groups = len(self.names), torch.from_numpy(self.numbers(trials.rows)).to(scorer.scorer.like.device)
        cells = groups.new_zeros(size * size * 4)
        for block in scorer.blocks(trials):
            cell = (groups[block.probes] * size + groups[block.gallery]) * 4 + (block.scores.double() >= threshold)
            cell = cell if block.genuine is None else cell + 2 * block.genuine
            cells += cell[~block.scores.isnan()].bincount(minlength=len(cells))
        table = np.sum(scorer.processes.gather(cells.view(size, size, 2, 2).cpu().numpy()), 0)
        within = table[np.arange(size), np.arange(size)]
        return within if self.of_people else table.sum(0) + table.sum(1) - within
