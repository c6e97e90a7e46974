"""All that is wrong with a labelled set. Training leaves it out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.data.trials import Trials
from qfr_torch.model.verifier import Verifier
from qfr_torch.people.few_labels import MOST_LABELS, judge_by_model
from qfr_torch.people.labels import OnePerson, WrongLabels, are_enough, labels_of_one_person, wrong_labels
from qfr_torch.people.repeats import first_copies, first_frames, near_copies
from qfr_torch.people.vectors import unit_vectors


@dataclass(frozen=True)
class Audit:
    """What was found among N images, whose people are numbered in the order of their ``labels``.

    Attributes:
        originals: (N,) the earlier image that each one repeats, or else itself.
        wrong: Among the images that repeat none.
        doubles: Found without those two kinds of image.
    """

    labels: np.ndarray
    people: Tensor
    originals: Tensor
    wrong: WrongLabels
    doubles: list[OnePerson]


def audit(trials: Trials, device: torch.device | None = None, verifier: Verifier | None = None) -> Audit:
    """Checks the images of ``trials``. In a template, a repeat or a stray does little harm, and is let be.

    A few labels cannot be judged by themselves, but a ``verifier`` can judge them.
    """
    samples, vectors = trials.samples, unit_vectors(trials, device)
    labels, people = np.unique(samples.column("subjects")), samples.numbered()
    single = samples.templates is None
    originals = _originals(trials, vectors, people) if single else torch.arange(len(people))
    wrong = WrongLabels(people[:0], people[:0], torch.empty(0))
    if vectors is None:
        return Audit(labels, people, originals, wrong, [])
    rows = ((originals == torch.arange(len(people))) & ~samples.failed).nonzero()[:, 0]
    if verifier is not None and not are_enough(people[rows]) and len(labels) <= MOST_LABELS:
        wrong, doubles = judge_by_model(verifier, samples[rows], people[rows], vectors[rows])
    else:
        wrong = wrong_labels(vectors[rows], people[rows]) if single else wrong
        right = rows[~torch.isin(rows, rows[wrong.rows])]
        doubles = labels_of_one_person(vectors[right], people[right])
    return Audit(labels, people, originals, wrong._replace(rows=rows[wrong.rows]), doubles)


def _originals(trials: Trials, vectors: Tensor | None, people: Tensor) -> Tensor:
    samples, own = trials.samples, torch.arange(len(people))
    originals = own if samples.embeddings is None else first_copies(samples.embeddings)
    # A list names the very frames to use, and an enrolment image does not stand in for a probe.
    if trials.layout != "list":
        for side in (trials.probes, trials.gallery) if trials.layout == "grid" else (own,):
            rows = side[~samples.failed[side]]
            found = [] if vectors is None else [near_copies(vectors[rows], people[rows])]
            found += [] if samples.media is None else [first_frames(samples.media[rows.numpy()], people[rows])]
            for earlier in found:
                originals = originals.index_put((rows,), torch.minimum(originals[rows], rows[earlier]))
    return originals.where(~samples.failed, own)
