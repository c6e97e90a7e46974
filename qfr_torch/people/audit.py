"""All that is wrong with a labelled set. Training leaves it out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qfr_torch.data.templates import first_appearance
from qfr_torch.data.trials import Trials
from qfr_torch.model.verifier import Verifier
from qfr_torch.people.copies import NEAR_COPY, SAME_PHOTO, find_copies
from qfr_torch.people.labels import LabelFit, are_enough
from qfr_torch.people.vectors import unit_vectors

MOST_LABELS = 50
"""A model judges up to so many labels that are too few to judge each other."""
_FRAMES_A_CLIP = 5
"""Two good photos of one sitting can be as near as frames. So near copies are taken for frames only if a person has so
many images for each one that is distinct, and twice so many in all."""


@dataclass(frozen=True)
class Audit:
    """What was found among N images, whose ``people`` (N,) are numbered in the order of their ``labels``.

    Attributes:
        originals: (N,) the earlier image that each one repeats, or else itself.
        wrong: For each row that is likely mislabelled, the person whom it fits, and how certain that is.
        doubles: Pairs of people who are one, the one with more images first.
    """

    labels: np.ndarray
    people: Tensor
    originals: Tensor
    wrong: dict[int, tuple[int, float]]
    doubles: list[tuple[int, int]]


def audit(trials: Trials, device: torch.device | None = None, verifier: Verifier | None = None) -> Audit:
    """Checks the images of ``trials``. In a template, a repeat or a stray does little harm, and is let be.

    A few labels cannot be judged by themselves, but a ``verifier`` can judge them.
    """
    samples, vectors = trials.samples, unit_vectors(trials, device)
    labels, people = np.unique(samples.column("subjects")), samples.numbered()
    single = samples.templates is None
    originals = _originals(trials, vectors, people) if single else torch.arange(len(people))
    rows = ((originals == torch.arange(len(people))) & ~samples.failed).nonzero()[:, 0]
    if vectors is not None and are_enough(people[rows]):
        fit = LabelFit.of_vectors(vectors[rows], people[rows])
    elif verifier is not None and len(labels) <= MOST_LABELS:
        fit = LabelFit.of_model(verifier, samples[rows])
    else:
        return Audit(labels, people, originals, {}, [])
    judged, mask = people[rows].unique().tolist(), fit.wrong & single
    found = zip(*(each[mask].tolist() for each in (rows, fit.rivals, fit.certainty)), strict=True)
    wrong = {row: (judged[rival], certainty) for row, rival, certainty in found}
    return Audit(labels, people, originals, wrong, [(judged[a], judged[b]) for a, b in fit.doubles])


def _originals(trials: Trials, vectors: Tensor | None, people: Tensor) -> Tensor:
    """The earlier image (N,) that each is a copy of, or a frame of the same clip as; or else itself."""
    samples, own = trials.samples, torch.arange(len(people))
    found = [own] if vectors is None else [find_copies(vectors, SAME_PHOTO)]
    # A list names the very frames to use, and an enrolment image does not stand in for a probe.
    if trials.layout != "list":
        groups = (2 * people + (trials.mask(trials.probes) if trials.layout == "grid" else 0)).where(
            ~samples.failed, -1
        )
        if vectors is not None and len(own):
            found.append(_frames(vectors, groups.unique(return_inverse=True)[1]))
        if samples.media is not None:
            firsts, clips = first_appearance(np.char.add(np.char.mod("%d/", groups.numpy()), samples.media))
            found.append(own.where(torch.from_numpy(samples.media == ""), torch.from_numpy(firsts[clips])))
    return torch.stack(found).amin(0).where(~samples.failed, own)


def _frames(vectors: Tensor, people: Tensor) -> Tensor:
    """The first frame (N,) of each image's clip, among the ``people`` (N,) who were filmed; or else itself."""
    own, firsts = torch.arange(len(people)), find_copies(vectors, NEAR_COPY, people)
    sizes, distinct = people.bincount(), people[firsts == own].bincount()
    # If most people would be left one image, it is the matcher whose genuine pairs are all so near.
    if 2 * (distinct > 1).sum() < (sizes > 1).sum():
        return own
    return firsts.where((sizes >= _FRAMES_A_CLIP * distinct.clamp_min(2))[people], own)
