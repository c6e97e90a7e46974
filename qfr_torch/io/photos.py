"""A listing of photo files to samples, in a run that can be resumed."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import is_file
from qfr_torch.data.recipe import Photos
from qfr_torch.data.samples import Samples
from qfr_torch.io.arrays import read_npz
from qfr_torch.numerics.precision import inference
from qfr_torch.vision import input_check
from qfr_torch.vision.batches import Compute, Run, evenly, workers
from qfr_torch.vision.hub import sha256
from qfr_torch.vision.pipeline import Photo, Pipeline


@inference
def embed_photos(listing: Samples, photos: Photos, contents: Sequence[bytes] | None = None) -> Samples:
    """``listing`` with all that its photos show: the files in ``extra["path"]``, or else their ``contents``.

    Any five ``landmarks`` that it has take the place of the detector's.
    """
    files = [] if contents else [Path(path) for path in listing.extra["path"].tolist()]
    if files and not any(map(is_file, files)):
        raise InputError(
            f"none of the photos exists, such as {files[0]}; give paths that start from the table's folder"
        )
    pipeline = Pipeline(photos)
    given: Sequence[bytes | Path] = contents or files
    sources = [pipeline.photo(*each) for each in zip(listing.names.tolist(), given, strict=True)]
    if listing.landmarks is not None:
        sources = [
            replace(each, points=five) for each, five in zip(sources, listing.landmarks.numpy() @ [1, 1j], strict=True)
        ]
    with workers() as pool:
        run = Run(pipeline, sources, pool)
        if pipeline.has_network and not photos.trained_with:
            pipeline.check_scale(run.look_ahead(evenly(len(sources), input_check.MOST_FACES)))
            _check_channels(run, listing.subjects)
        share = photos.processes.share(len(sources))
        rows = range(len(sources))[share]
        own = run.samples(rows, partial(_cached, run)) if rows else None
    return pipeline.finish(listing, Samples.concatenate([each for each in photos.processes.gather(own) if each]))


def _check_channels(run: Run, subjects: np.ndarray | None) -> None:
    """Tries the other order on the first and the last photo of some people."""
    if subjects is None or (embedder := run.pipeline.embedder) is None:
        return
    people, firsts = np.unique(subjects, return_index=True)
    lasts = len(subjects) - 1 - np.unique(subjects[::-1], return_index=True)[1]
    pairs = np.column_stack([firsts, lasts])[(firsts != lasts) & (people != "")]
    if len(pairs) < input_check.FEWEST_PEOPLE:
        return
    sides = (run.look_ahead(side.tolist()) for side in pairs[evenly(len(pairs), input_check.MOST_PEOPLE)].T)
    usable = [pair for pair in zip(*sides, strict=True) if not any(face.failure for face in pair)]
    if len(usable) >= input_check.FEWEST_PEOPLE:
        first, second = map(run.pipeline.crops, zip(*usable, strict=True))
        input_check.warn_of_channels(first, second, embedder)


def _cached(run: Run, batch: Sequence[Photo], compute: Compute) -> Samples:
    """The samples of one batch, from the cache if there is one that has them whole."""
    if run.pipeline.photos.cache is None:
        return compute()
    if (kept := Path(run.pipeline.photos.cache, f"{_key(run, batch)}.npz")).is_file():
        with suppress(InputError):
            return read_npz(kept)
    samples = compute()
    samples.save(kept)
    return samples


def _key(run: Run, batch: Sequence[Photo]) -> str:
    """A digest of everything that the batch's samples depend on."""
    pipeline, photos = run.pipeline, run.pipeline.photos
    contents = [
        (
            photo.name,
            _digest(photo.source),
            _digest(photo.landmarks if photo.points is None else photo.points.tobytes()),
        )
        for photo in batch
    ]
    detected = not photos.crops and any(photo and not landmarks for _, photo, landmarks in contents)
    detector = detected and (pipeline.detector.identity, photos.detector.get("faces"))
    settings = (
        version("qfr-torch"),
        str(pipeline.provenance),
        detector,
        run.points,
        photos.perturb,
        photos.eye_noise,
        photos.seed,
    )
    return hashlib.sha256(repr((settings, contents)).encode()).hexdigest()


def _digest(file: object) -> str | None:
    if isinstance(file, bytes):
        return hashlib.sha256(file).hexdigest()
    with suppress(OSError):
        return sha256(file) if isinstance(file, Path) and is_file(file) else None
    return None
