"""Training on more images than fit in memory.

Some of the people are held whole. Their pairs fit the front end, any network and the thresholds, none of which gains
from more. The others pass by in batches, for a back end that learns covariances from them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from qfr_torch.backends.base import required
from qfr_torch.backends.training_data import Images
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.samples import Samples
from qfr_torch.data.trials import permutation
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.training.cleaning import LeftOut, clean

MOST_HELD = 25_000
"""Of so many images, training makes about eight copies."""
_MOST_OF_ONE_PERSON = 5000


@dataclass(frozen=True)
class Batches:
    """``samples`` as batches of whole people, each a list of ``rows``. The first is the one that is held."""

    samples: Samples
    rows: list[np.ndarray]

    @staticmethod
    def of(samples: Samples, seed: int) -> "Batches":
        """People are drawn at random. Those with one image come last, since they have no genuine pair to give."""
        if len(samples) <= MOST_HELD or samples.subjects is None:
            return Batches(samples, [np.arange(len(samples))])
        people = samples.numbered().numpy()
        sizes = np.bincount(people)
        ranks = permutation(len(sizes), seed).numpy() + len(sizes) * (sizes == 1)
        order = np.argsort(ranks[people], kind="stable")
        starts = np.searchsorted(ranks[people][order], ranks[people][order])
        order = order[np.arange(len(order)) - starts < _MOST_OF_ONE_PERSON]
        numbers = np.searchsorted(ranks[people][order], ranks[people][order]) // MOST_HELD
        return Batches(samples, [np.sort(rows) for rows in np.split(order, np.flatnonzero(np.diff(numbers)) + 1)])

    @property
    def held(self) -> Samples:
        """The first batch."""
        return self.samples if len(self.rows[0]) == len(self.samples) else self.samples[self.rows[0]]


@dataclass(frozen=True)
class Stream:
    """The ``batches`` but the first, cleaned on ``device``, as ``front_end`` gives them.

    Attributes:
        left_out: What has been left out of each batch so far.
    """

    batches: Batches
    front_end: FrontEnd
    device: torch.device
    left_out: dict[int, LeftOut] = field(default_factory=dict)

    @torch.no_grad()
    def __iter__(self) -> Iterator[Images]:
        for number, rows in enumerate(self.batches.rows[1:]):
            trials = define_trials(self.batches.samples[rows].replace(templates=None, roles=None, groups=None))
            trials, self.left_out[number] = clean(trials, self.device)
            if len(trials.rows):
                embeddings, features = self.front_end(self.front_end.read(trials.samples))
                yield Images(required(embeddings), features, trials.known_people)
