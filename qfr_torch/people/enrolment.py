"""Keeping a gallery with one template a person. It holds its images' embeddings too, so that a template can grow."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from qfr_torch.base.errors import InputError, some
from qfr_torch.data.samples import NUMERIC, Samples
from qfr_torch.model.decisions import DecisionRule
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.people.copies import SAME_PHOTO, find_copies
from qfr_torch.people.labels import LabelFit

_FEWEST_JUDGED, _MOST_STRAYS = 4, 0.7
"""An enrolment of so many images is refused if this share of them do not fit their person's others."""
_PEOPLE_AT_ONCE = 50
_LAX_RATE = 0.01
"""A person is refused if no photo of theirs would match itself even at this false match rate."""


class Enrolled(NamedTuple):
    """The new ``gallery``, how many images were ``added`` and were ``known``, and why any others were ``refused``."""

    gallery: Gallery | None
    added: int
    known: int
    refused: dict[str, str]


def add_people(verifier: Verifier, gallery: Gallery | None, samples: Samples) -> Enrolled:
    """``gallery`` with each of ``samples`` in its subject's template. A photo that it has already changes nothing."""
    if verifier.method.black_boxes:
        raise InputError("this model rescores a black box, which keeps its own gallery; use qfr score with scores=")
    faults = _faults(verifier, gallery, samples)
    refused = {str(name): str(fault) for name, fault in zip(samples.names, faults, strict=True) if fault}
    if len(refused) == len(samples):
        return Enrolled(gallery, 0, 0, refused)
    if samples.retake is not None and (poor := (samples.retake != "") & (faults == "")).any():
        named = [f"{name} ({why})" for name, why in zip(samples.names[poor], samples.retake[poor], strict=True)]
        warnings.warn(f"enrolled, but better taken again: {some(named)}", stacklevel=1)
    new, old = _as_kept(verifier, samples[faults == ""]), gallery.images if gallery else None
    images = new if old is None else Samples.concatenate([old, new])
    people, rows, start = images.column("subjects"), np.arange(len(images)), len(images) - len(new)
    assert images.embeddings is not None
    originals = find_copies(F.normalize(images.embeddings), SAME_PHOTO).numpy()
    fresh = (originals == rows) & (rows >= start)
    claimed = np.flatnonzero((people[originals] != people) & (rows >= start))
    refused |= {str(images.names[row]): f"it is enrolled as {str(people[originals[row]])!r}" for row in claimed}
    known = len(new) - len(claimed) - int(fresh.sum())
    if not len(changed := np.unique(people[fresh])):
        return Enrolled(gallery, 0, known, refused)

    if gallery and len(bare := np.setdiff1d(np.intersect1d(changed, gallery.people), people[:start])):
        raise InputError(
            f"the gallery keeps no images of {some(bare)}, so their templates cannot grow; name them in remove=, and "
            "give all their photos"
        )
    pooled = np.isin(people, changed) & (fresh | (rows < start))
    members = images[pooled]
    _check_faces(verifier, members, fresh[pooled])
    templates = replace(verifier.enrol(members.replace(templates=members.subjects)), images=members)
    others = gallery and gallery.without_all(changed)
    return Enrolled(others + templates if others else templates, int(fresh.sum()), known, refused)


def _check_faces(verifier: Verifier, members: Samples, new: np.ndarray) -> None:
    """Names the ``new`` images that are unlike their person's others, and refuses names that are mostly no people."""
    people, strays = members.numbered(), np.zeros(len(members), dtype=bool)
    mated = people.bincount()[people] > 1
    for block in (people[mated] // _PEOPLE_AT_ONCE).unique():
        rows = (mated & (people // _PEOPLE_AT_ONCE == block)).numpy()
        strays[rows] = LabelFit.of_model(verifier, members[rows]).strays.numpy()
    if mated.sum() >= _FEWEST_JUDGED and strays.sum() > _MOST_STRAYS * int(mated.sum()):
        raise InputError(
            f"the photos of {some(np.unique(members.column('subjects')[strays]), 3)} are of different people; put each "
            "person's photos in a folder of their name"
        )
    if (odd := strays & new).any():
        warnings.warn(
            f"enrolled, but unlike that person's other photos, so check: {some(members.names[odd])}", stacklevel=1
        )


def _faults(verifier: Verifier, gallery: Gallery | None, samples: Samples) -> np.ndarray:
    """Why each image must stay out of a template, or nothing."""
    rate = max(verifier.method.fmr, _LAX_RATE, verifier.calibration.lowest_rate)
    itself = DecisionRule(scorer := Scorer.of(verifier), rate, scorer.thresholds).verify(samples, samples)
    faults = np.full(len(samples), "", dtype=object)
    people = samples.column("subjects")
    findable = [*people[itself.scores.cpu().numpy() >= itself.thresholds], *(gallery.people if gallery else ())]
    faults[~np.isin(people, findable)] = "this person's photos are too poor to match even themselves; take others"
    faults[people == ""] = "nothing says whom it shows; give person=NAME, or a folder for each person"
    faults[itself.codes == "several_faces"] = "it has several faces, any of which could be meant"
    return np.where(itself.codes == "unusable", samples.why_failed, faults)


def _as_kept(verifier: Verifier, samples: Samples) -> Samples:
    """Only what the model reads of ``samples``, and their names, subjects, media and defects."""
    signature = verifier.front_end.signature
    signature.require_embedder(samples)
    read = signature.read(samples, slice(0, len(samples)), torch.empty(0, dtype=torch.float32))
    return Samples(
        **{name: getattr(read, name) for name in NUMERIC if name in signature.shapes},
        feature_names=signature.feature_names,
        names=samples.names,
        subjects=samples.subjects,
        media=np.full(len(samples), "") if samples.media is None else samples.media,
        retake=samples.retake,
    )
