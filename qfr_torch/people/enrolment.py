"""Keeping a gallery with one template a person. It holds its images' embeddings too, so that a template can grow."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from qfr_torch.base.errors import InputError, some
from qfr_torch.data.retake import Defect, having
from qfr_torch.data.samples import NUMERIC, Samples
from qfr_torch.model.decisions import NO_EMBEDDING
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.verifier import Verifier
from qfr_torch.people.repeats import same_photos

_LAX_RATE = 0.05
"""Nearly every genuine pair passes at this false match rate."""
_FEWEST_JUDGED, _MOSTLY_STRANGERS = 4, 0.3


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
    faults = _faults(samples)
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
    originals = same_photos(F.normalize(images.embeddings)).numpy()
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
    order = np.argsort(members.column("subjects"), kind="stable")
    people = members.column("subjects")[order]
    starts, ends = (np.searchsorted(people, people, side) for side in ("left", "right"))
    if not (mated := ends - starts > 1).any():
        return
    # Each image meets the next of its person, and the last the first.
    pairs = np.stack([order, order[starts + (np.arange(len(order)) + 1 - starts) % (ends - starts)]])[:, mated]
    alike = verifier.score_pairs(members, members, pairs).cpu().numpy() >= verifier.calibration.rough_threshold(
        _LAX_RATE
    )
    if len(alike) >= _FEWEST_JUDGED and alike.mean() < _MOSTLY_STRANGERS:
        raise InputError(
            f"the photos of {some(np.unique(people[mated]), 3)} are of different people; put each person's photos in a "
            "folder of their name"
        )
    if len(odd := np.setdiff1d(pairs[0][new[pairs[0]]], pairs[:, alike])):
        warnings.warn(
            f"enrolled, but unlike that person's other photos, so check: {some(members.names[odd])}", stacklevel=1
        )


def _faults(samples: Samples) -> np.ndarray:
    """Why each image must stay out of a template, or nothing."""
    faults = np.where(samples.failed.numpy(), NO_EMBEDDING, "").astype(object)
    faults[samples.column("subjects") == ""] = (
        "nothing says whom it shows; give person=NAME, or a folder for each person"
    )
    if samples.retake is not None:
        faults[having(samples.retake, Defect.SEVERAL_FACES)] = "it has several faces, any of which could be meant"
    return faults if samples.failures is None else np.where(samples.failures == "", faults, samples.failures)


def _as_kept(verifier: Verifier, samples: Samples) -> Samples:
    """Only what the model reads of ``samples``, and their names, subjects and media."""
    signature = verifier.front_end.signature
    signature.require_embedder(samples)
    read = signature.read(samples, slice(0, len(samples)), torch.empty(0, dtype=torch.float32))
    return Samples(
        **{name: getattr(read, name) for name in NUMERIC if name in signature.shapes},
        feature_names=signature.feature_names,
        names=samples.names,
        subjects=samples.subjects,
        media=np.full(len(samples), "") if samples.media is None else samples.media,
    )
