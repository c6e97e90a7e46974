"""All that is wrong with a labelled set: for training to leave out, and as a list for a person to go through."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.backends.base import required
from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance
from qfr_torch.data.trials import Trials
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.groups import group_means
from qfr_torch.people.copies import NEAR_COPY, SAME_PHOTO, find_copies, unit_vectors
from qfr_torch.people.labels import LabelFit, are_enough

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


class Finding(NamedTuple):
    """One thing that is wrong.

    Attributes:
        name: An image; or for ``same_person``, the label with fewer images.
        other: The label that fits better, the other label, the image that it repeats, or why it is unusable.
        score: From 0 to 1, higher being more certain: for a wrong label, the chance that no stranger would fit as
            well, or else the cosine with ``other``.
    """

    name: str
    finding: Literal["wrong_label", "same_person", "duplicate", "unusable"]
    other: str
    score: float


def list_findings(
    samples: Samples, verifier: Verifier | None = None, device: torch.device | None = None
) -> list[Finding]:
    """What :func:`audit` finds among the images that have a subject, most certain first.

    Frames that ``media`` marks as such are no finding.
    """
    if samples.subjects is None or samples.embeddings is None:
        lacking = "subjects; qfr cluster groups such images" if samples.subjects is None else "embeddings or photos"
        raise InputError(f"an audit checks faces against their labels, and the data has no {lacking}")
    failed = samples.failed.numpy()
    unusable = zip(samples.names[failed].tolist(), samples.why_failed[failed].tolist(), strict=True)
    findings = [Finding(name, "unusable", why, 1.0) for name, why in unusable]
    if (judged := ~failed & (samples.subjects != "")).sum() > 1:
        trials = define_trials(samples[judged].replace(templates=None, roles=None, groups=None, media=None))
        found, names = audit(trials, device, verifier), trials.samples.names.tolist()
        units, labels = F.normalize(required(trials.samples.embeddings).float().cpu()), found.labels.tolist()
        media = dict(zip(samples.names, samples.media, strict=True)) if samples.media is not None else {}
        for row, first in enumerate(found.originals.tolist()):
            if first != row and not (media.get(names[row]) and media[names[row]] == media[names[first]]):
                findings.append(Finding(names[row], "duplicate", names[first], float(units[row] @ units[first])))
        findings += [
            Finding(names[row], "wrong_label", labels[other], sure) for row, (other, sure) in found.wrong.items()
        ]
        means = F.normalize(group_means(units, found.people).means)
        findings += [Finding(labels[b], "same_person", labels[a], float(means[a] @ means[b])) for a, b in found.doubles]
    rounded = (each._replace(score=round(each.score, 5)) for each in findings)
    return sorted(rounded, key=lambda each: (-each.score, each.name))
