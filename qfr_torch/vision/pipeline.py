"""From photos to samples, with the models loaded once."""

import threading
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import is_file
from qfr_torch.data.provenance import Provenance
from qfr_torch.data.recipe import Photos
from qfr_torch.data.retake import Defect
from qfr_torch.data.samples import NUMERIC, Samples
from qfr_torch.vision import registration
from qfr_torch.vision.defects import find_defects
from qfr_torch.vision.description import describe, network_canvases
from qfr_torch.vision.detection import YuNet
from qfr_torch.vision.embedders import SCALES, load_embedder
from qfr_torch.vision.faces import CROP, Face, cropped_face, located_face
from qfr_torch.vision.images import AcquisitionError, Source, open_photo
from qfr_torch.vision.input_check import better_scale
from qfr_torch.vision.landmarks import Landmarks, landmark_file, read_landmarks

_LIKE_STANDING = 0.75
"""From this share of the first face's standing, the second could as well be the one that the photo is of."""


@dataclass(frozen=True)
class Photo:
    """A photo's ``name``, its content or path, any file of ``landmarks`` beside it, and any five given ``points``."""

    name: str
    source: Source
    landmarks: Path | None = None
    points: np.ndarray | None = None


class Pipeline:
    """The detector, the embedder and their settings. Threads may share it.

    Attributes:
        embedder: As it is fed, or ``None``.
    """

    def __init__(self, photos: Photos) -> None:
        photos = photos.resolved()
        if photos.perturb and photos.embedder_name == "none":
            raise InputError("data.perturb embeds each face again, but there is no embedder; name one, or leave it out")
        # Each thread has its own current GPU, so "cuda" needs its number.
        self.photos = replace(photos, device=torch.empty(0, device=photos.device).device)
        loaded = load_embedder(self.photos)
        self.embedder, self._usual = loaded and loaded[0], loaded and loaded[1]
        self._detector: YuNet | None = None
        self._lock = threading.Lock()
        self.has_network = self.embedder is not None and not self.embedder.on_eyes
        self.views = (photos.embedder.get("views") or "auto") if self.has_network else "one"
        if photos.trained_with and self.embedder is not None:
            self.provenance.require_like(replace(Provenance.of(photos.trained_with), old_warp=False))

    @property
    def provenance(self) -> Provenance:
        """What its samples say made them."""
        if self.embedder is None or self._usual is None:
            return Provenance("none", self.photos.crops)
        return Provenance(self.embedder.identity, self.photos.crops, self.embedder.feed(self._usual), self.views)

    @property
    def detector(self) -> YuNet:
        """It is loaded on first use, since photos with landmark files need none."""
        with self._lock:
            self._detector = self._detector or YuNet(self.photos.detector.get("path"))
        return self._detector

    def photo(self, name: str, source: Source) -> Photo:
        """``source``, with the landmark file that is to be used for it."""
        return Photo(
            name, source, landmark_file(source) if isinstance(source, Path) and not self.photos.crops else None
        )

    def points_of(self, photos: Sequence[Photo]) -> int:
        """How many landmarks the samples of ``photos`` keep. Different schemes have only the five in common."""
        counts = set()
        for photo in photos:
            if photo.landmarks is not None and photo.points is None:
                with suppress(AcquisitionError):
                    counts.add(len(read_landmarks(photo.landmarks).points))
            elif not isinstance(photo.source, Path) or is_file(photo.source):
                counts.add(5)
        return 0 if self.photos.crops else counts.pop() if len(counts) == 1 else 5

    def acquire(self, photo: Photo) -> list[Face]:
        """The main face of ``photo``, or all of them; or else one failure to acquire."""
        crop = CROP if self.embedder is None else self.embedder.size[0]
        try:
            image = open_photo(photo.source)
            if self.photos.crops:
                return [_judged(replace(cropped_face(image, crop), count=1))]
            marks = None if photo.points is None else Landmarks.of_five(photo.points)
            if marks is None and photo.landmarks is not None:
                marks = read_landmarks(photo.landmarks, image.size)
            if marks is not None:
                return [_judged(replace(located_face(image, marks, crop, self._eye_error(photo)), count=1))]
            every = self.photos.detector.get("faces") == "all"
            if not (found := self.detector(image, every)):
                raise AcquisitionError("no face found")
        except AcquisitionError as error:
            return [Face(failure=str(error))]
        rivalled = not every and len(found) > 1 and found[1].standing >= _LIKE_STANDING * found[0].standing
        faces = []
        for each in found if every else found[:1]:
            try:
                face = located_face(image, Landmarks.of_five(each.landmarks), crop, self._eye_error(photo))
                face = replace(face, scale=face.scale / each.upright, score=each.score, box=each.box, count=len(found))
                faces.append(_judged(face, rivalled))
            except AcquisitionError as error:
                faces.append(Face(box=each.box, count=len(found), failure=str(error)))
        return faces

    def describe(self, faces: Sequence[list[Face]], points: int) -> Samples:
        """A row for each of the ``faces`` of some photos, with its place among those of its photo in ``face``."""
        photos, flat = self.photos, [face for own in faces for face in own]
        samples = describe(flat, self.embedder, points, views=self.views, perturb=photos.perturb, device=photos.device)
        samples.extra["face"] = np.array([place for own in faces for place in range(len(own))])
        return samples

    def crops(self, faces: Sequence[Face]) -> Tensor:
        """What the network is shown of ``faces``."""
        assert self.embedder is not None
        return registration.crop(network_canvases(faces, self.photos.device), self.embedder.size)

    def check_scale(self, faces: Sequence[Face], may_change: bool = True) -> None:
        """Corrects a wrong scale of the network's input, as ``faces`` show it; or refuses one that must not change."""
        usable = [face for face in faces if not face.failure]
        if not usable or self.embedder is None or not self.has_network or self.photos.trained_with:
            return
        if (better := better_scale(self.crops(usable), self.embedder)) is None:
            return
        options = " ".join(f"embedder.{key}={str(value).replace(' ', '')}" for key, value in SCALES[better].items())
        if not may_change or any(self.photos.embedder.get(key) is not None for key in ("mean", "std")):
            raise InputError(f"the network is fed on the wrong scale, and takes the scale {better}; set {options}")
        warnings.warn(f"the network takes its input on the scale {better}, so it is fed with {options}", stacklevel=1)
        self.embedder = self.embedder.with_options(SCALES[better])

    def finish(self, listing: Samples, seen: Samples) -> Samples:
        """``listing``, which has a row for each photo, with what was ``seen`` of their faces."""
        extra = dict(seen.extra)
        places = extra.pop("face")
        if self.photos.detector.get("faces") == "all":
            listing = listing[np.cumsum(places == 0) - 1]
            names, extra["photo"] = np.char.add(listing.names, np.char.mod("#%d", places + 1)), listing.names
            # Whatever says who the photo is of says nothing of the others in it.
            own = {
                name: np.where(places == 0, values, "")
                for name in ("subjects", "templates")
                if (values := getattr(listing, name)) is not None
            }
            listing = listing.replace(names=np.where(places == 0, listing.names, names), **own)
        columns = {name: getattr(seen, name) for name in (*NUMERIC, "failures", "retake", "feature_names")}
        samples = listing.replace(**columns, embedder=str(self.provenance), extra=listing.extra | extra)
        return samples if listing.features is None else samples.with_features(listing.features, listing.feature_names)

    def _eye_error(self, photo: Photo) -> np.ndarray | None:
        """Seeded by the photo's name, so that it does not depend on the other photos."""
        if not self.photos.eye_noise:
            return None
        generator = np.random.default_rng([self.photos.seed % 2**64, zlib.crc32(photo.name.encode())])
        return generator.normal(0, self.photos.eye_noise, (2, 2)) @ [1, 1j]


def _judged(face: Face, rivalled: bool = False) -> Face:
    return replace(face, defects=([Defect.SEVERAL_FACES] if rivalled else []) + find_defects(face))
