"""Photos to samples: each core takes a batch at a time, from decoding to embedding."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import is_file
from qfr_torch.base.progress import progress
from qfr_torch.data.recipe import CROPS, Photos
from qfr_torch.data.samples import Samples
from qfr_torch.io.arrays import read_npz
from qfr_torch.vision.description import describe
from qfr_torch.vision.detection import YuNet
from qfr_torch.vision.embedders import load_embedder
from qfr_torch.vision.faces import Face, cropped_face, located_face
from qfr_torch.vision.hub import sha256
from qfr_torch.vision.images import AcquisitionError, open_photo
from qfr_torch.vision.landmarks import POINT_COUNTS, landmark_file, read_landmarks

BATCH = 16


@dataclass(frozen=True)
class _Photo:
    name: str
    file: Path
    landmarks: Path | None


def embed_photos(listing: Samples, photos: Photos) -> Samples:
    """``listing``, whose ``extra["path"]`` names the files, with all that their photos show."""
    photos = photos.resolved()
    if photos.perturb and photos.embedder_name == "none":
        raise InputError("data.perturb embeds each face again, but there is no embedder; name one, or leave it out")
    files = [Path(path) for path in listing.extra["path"].tolist()]
    if not any(map(is_file, files)):
        raise InputError(
            f"none of the photos exists, such as {files[0]}; give paths that start from the table's folder"
        )
    sources = [
        _Photo(name, file, None if photos.crops else landmark_file(file))
        for name, file in zip(listing.names.tolist(), files, strict=True)
    ]
    # Each thread has its own current GPU, so "cuda" needs its number.
    pipeline = _Pipeline(sources, replace(photos, device=torch.empty(0, device=photos.device).device))
    batches = [sources[start : start + BATCH] for start in range(0, len(sources), BATCH)]
    with _workers() as pool:
        done = progress(pool.map(pipeline, batches), f"photos, in batches of {BATCH}", len(batches))
        seen = Samples.concatenate(list(done))
    columns = {name: getattr(seen, name) for name in ("embeddings", "perturbed", "landmarks", "appearance", "failures")}
    samples = listing.replace(
        **columns, features=seen.features, feature_names=seen.feature_names, embedder=pipeline.identity
    )
    return samples if listing.features is None else samples.with_features(listing.features, listing.feature_names)


@contextmanager
def _workers() -> Iterator[ThreadPoolExecutor]:
    """As many threads as torch would use, in each of which it uses one: else they would wait on each other."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


class _Pipeline:
    """The models and settings of one run."""

    def __init__(self, sources: Sequence[_Photo], photos: Photos) -> None:
        self._photos = photos
        bare = not photos.crops and any(photo.landmarks is None and is_file(photo.file) for photo in sources)
        self._detector = YuNet(photos.detector.get("path")) if bare else None
        self._embedder = load_embedder(photos)
        self.identity = (self._embedder.identity if self._embedder else "none") + (CROPS if photos.crops else "")
        # Landmarks of different schemes have only the five in common.
        counts = {POINT_COUNTS[photo.landmarks.suffix.lower()] for photo in sources if photo.landmarks}
        self._points = 0 if photos.crops else counts.pop() if len(counts) == 1 and not bare else 5

    def __call__(self, batch: Sequence[_Photo]) -> Samples:
        """The samples of one batch, from the cache if it has them whole."""
        photos = self._photos
        kept = None if photos.cache is None else Path(photos.cache, f"{self._key(batch)}.npz")
        if kept is not None and kept.is_file():
            with suppress(InputError):
                return read_npz(kept)
        faces = [self._acquire(photo) for photo in batch]
        samples = describe(faces, self._embedder, self._points, perturb=photos.perturb, device=photos.device)
        if kept is not None:
            samples.save(kept)
        return samples

    def _acquire(self, photo: _Photo) -> Face:
        try:
            image = open_photo(photo.file)
            if photo.landmarks is not None:
                return located_face(image, read_landmarks(photo.landmarks, image.size), np.nan, self._eye_error(photo))
            if self._detector is not None:
                return located_face(image, *self._detector(image), self._eye_error(photo))
            return cropped_face(image)
        except AcquisitionError as error:
            return Face(failure=str(error))

    def _eye_error(self, photo: _Photo) -> np.ndarray | None:
        """Seeded by the photo's name, so that it does not depend on the other photos."""
        if not self._photos.eye_noise:
            return None
        generator = np.random.default_rng([self._photos.seed % 2**64, zlib.crc32(photo.name.encode())])
        return generator.normal(0, self._photos.eye_noise, (2, 2)) @ [1, 1j]

    def _key(self, batch: Sequence[_Photo]) -> str:
        """A digest of everything that the batch's samples depend on."""
        photos, detector = self._photos, self._detector and self._detector.identity
        settings = (
            version("qfr-torch"),
            self.identity,
            detector,
            self._points,
            photos.perturb,
            photos.eye_noise,
            photos.seed,
        )
        contents = [(photo.name, _digest(photo.file), _digest(photo.landmarks)) for photo in batch]
        return hashlib.sha256(repr((settings, contents)).encode()).hexdigest()


def _digest(file: Path | None) -> str | None:
    with suppress(OSError):
        return sha256(file) if file is not None and is_file(file) else None
    return None
