"""Grouping images by person, with no threshold to choose."""

from collections import Counter

import numpy as np
import torch

from qfr_torch.base.errors import require_kind
from qfr_torch.data.group_photos import outscored, photo_numbers
from qfr_torch.data.samples import Samples, without_placeholders
from qfr_torch.model.cohort import cohort_thresholds
from qfr_torch.model.export import require_inner_product
from qfr_torch.model.image_issues import ImageIssues
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.precision import inference
from qfr_torch.people.copies import centred_units
from qfr_torch.people.linking import FALSE_LINKS, Faces, link_people


def cluster(verifier: Verifier, samples: Samples) -> np.ndarray:
    """A number (N,) for the person in each image, from 0 for the one with most images; −1 where there is no telling.

    That is an image that cannot be used, or a poor one that resembles no good one. Images with the same subject stay
    together, two subjects stay apart, and the other images may join them. Two faces in one photo are two people.
    """
    require_kind("the model", verifier, Verifier)
    require_kind("samples", samples, Samples)
    samples = without_placeholders(samples.replace(templates=None))
    if samples.subjects is not None:
        # A folder's name may be an event's. It can name a cluster afterwards, but must not force one.
        samples = samples.replace(subjects=np.where(_are_from_paths(samples), "", samples.subjects))
    return find_people(Scorer.of(verifier), samples)


def name_clusters(samples: Samples, clusters: np.ndarray) -> np.ndarray:
    """The person (N,) in each image: the subject who has most of their images in its cluster, if there is one.

    A name that was given beats a folder's. Two folders may show one person, whose cluster is then ``ann or holiday``.
    """
    names: dict[int, list[str]] = {}
    if samples.subjects is not None:
        named, guessed = (samples.subjects != "") & (clusters >= 0), _are_from_paths(samples)
        sizes = Counter(samples.subjects[named].tolist())
        together = Counter(zip(samples.subjects[named].tolist(), clusters[named].tolist(), strict=True))
        for (subject, number), count in sorted(together.items()):
            if 2 * count > sizes[subject]:
                names.setdefault(number, []).append(subject)
        given = named & ~guessed
        names |= {
            int(number): [subject] for number, subject in zip(clusters[given], samples.subjects[given], strict=True)
        }
    return np.array([" or ".join(names.get(number, [])) for number in clusters.tolist()], dtype=str)


def _are_from_paths(samples: Samples) -> np.ndarray:
    """The mask (N,) of the subjects that a folder or the file of their photo begins with."""
    if "path" not in samples.extra:
        return np.zeros(len(samples), dtype=bool)
    paths = np.char.add("/", np.char.replace(samples.extra["path"].astype(str), "\\", "/"))
    return np.char.find(paths, np.char.add("/", samples.column("subjects"))) >= 0


@inference
def find_people(scorer: Scorer, samples: Samples, false_links: float = FALSE_LINKS) -> np.ndarray:
    """:func:`cluster` of single images, which believes every subject. More ``false_links`` merge more."""
    require_inner_product(scorer.backend)
    found, usable = np.full(len(samples), -1), ~samples.failed.numpy()
    if not usable.any():
        return found
    photos, samples = photo_numbers(samples)[usable], samples if usable.all() else samples[usable]
    thresholds, (faces, issues) = cohort_thresholds(scorer, samples), _faces_of(scorer, samples)
    defective = torch.from_numpy(issues.rare_defects > 0)
    # If most are unfamiliar, that is the library's own kind of photo, and it has set the thresholds as a cohort.
    unfamiliar = torch.from_numpy(issues.unfamiliar & (issues.unfamiliar.mean() < 0.5))
    people, rows = np.full(len(samples), -1), np.arange(len(samples))
    while len(rows):
        clusters = link_people(faces, defective[rows], unfamiliar[rows], thresholds, false_links).numpy()
        people[rows] = np.where(clusters < 0, -1, clusters + people.max() + 1)
        # A photo's second face in one cluster, which may be a reflection or a twin, is clustered again with its like.
        second = _second_faces(faces, clusters, photos[rows])
        rows, faces = rows[second], faces[torch.from_numpy(second)]
    _, firsts, places, sizes = np.unique(
        people[people >= 0], return_index=True, return_inverse=True, return_counts=True
    )
    found[np.flatnonzero(usable)[people >= 0]] = np.lexsort((firsts, -sizes)).argsort()[places]
    return found


def _faces_of(scorer: Scorer, samples: Samples) -> tuple[Faces, ImageIssues]:
    """The vectors of usable ``samples``, and what is wrong with each."""
    encoded = scorer.encode(samples, "gallery")
    as_probes = scorer.as_probes(encoded) if scorer.backend.sides_agree else scorer.encode(samples, "probe")
    probes, entries = as_probes.codes["vector"], encoded.codes["vector"]
    if scorer.backend.context.sided:
        probes, entries = torch.cat([probes, entries], 1) / 2, torch.cat([entries, probes], 1)
    subjects = np.full(len(samples), "") if samples.subjects is None else samples.subjects
    known = torch.from_numpy(np.where(subjects == "", -1, np.unique(subjects, return_inverse=True)[1]))
    return Faces(probes, entries, centred_units(samples), known), ImageIssues.of(scorer.front_end, samples, encoded)


def _second_faces(faces: Faces, clusters: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """The rows of the unnamed ``faces`` whose cluster holds a named or a better fitting face of the same photo."""
    rows = np.flatnonzero((clusters >= 0) & (np.bincount(photos)[photos] > 1))
    means, _, places = group_means(faces.entries, torch.from_numpy(clusters).to(faces.entries.device))
    fit = torch.linalg.vecdot(faces.probes[rows], means[places[rows]]).cpu().numpy()
    named = faces.known.numpy()[rows] >= 0
    return rows[outscored(photos, rows, clusters[rows], np.where(named, np.inf, fit)) & ~named]
