"""Finding a photo's faces, and their five landmarks, with YuNet."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from PIL import Image

from qfr_torch.base.errors import InputError, first_line
from qfr_torch.base.files import PathLike
from qfr_torch.vision.hub import YUNET, optional, sha256

_LOOKS = (256, 640, 1280)
"""The long side to which a photo is shrunk. The next is tried only when the face is small or none is found."""
_CLEAR_FACE = 64
"""The height in pixels from which a closer look no longer improves the landmarks."""
_TIGHT = 0.6
"""The share of the photo's long side above which a face needs a border to be seen whole."""
_LEAST_SCORE, _LEAST_OTHER_SCORE = 0.6, 0.75
"""Of the main face, and of any other."""
_UPRIGHT, _TURNED, _TURNED_LEAD = 0.895, 0.86, 0.025
"""YuNet finds many inverted faces, with wrong landmarks, and scores under the first. Such a photo is tried each way up,
and turned if a face then reaches the second score, and leads by the third."""
_REACH = 0.3
"""A face so far from the middle, as a share of the photo's long side, has 0.6 of the standing that its size gives."""
_QUIET = threading.Lock()


@dataclass(frozen=True)
class Detection:
    """One face. Points are complex numbers, in the photo's pixels.

    Attributes:
        landmarks: (5,) the eyes, the nose and the corners of the mouth.
        centre, size: Of its box. The size is width + i height.
        standing: How likely it is to be the face that the photo is of: large, central and certain.
        upright: 1, or the power of i by which the photo had to be turned.
        clear: Whether it was large enough, as it was looked at, for the best landmarks.
    """

    landmarks: np.ndarray
    centre: complex
    size: complex
    score: float
    standing: float
    upright: complex
    clear: bool

    @property
    def box(self) -> list[float]:
        """Its left, top, width and height."""
        corner = self.centre - self.size / 2
        return [corner.real, corner.imag, self.size.real, self.size.imag]


class YuNet:
    """The detector, which several threads may call at once."""

    def __init__(self, path: PathLike | None = None) -> None:
        self._cv2 = optional("cv2")
        file = YUNET.fetch(path)
        # From bytes, because OpenCV cannot open every path that Python can.
        self._model, self.identity = np.fromfile(file, dtype=np.uint8), sha256(file)
        self._idle: SimpleQueue[Any] = SimpleQueue()
        try:
            self._detect(np.zeros((32, 32, 3), dtype=np.uint8))
        except self._cv2.error as error:
            raise InputError(f"{file} is not YuNet ({first_line(error)}); name {YUNET.filename}") from error

    def __call__(self, photo: Image.Image, every: bool = False) -> list[Detection]:
        """The faces, in order of standing. If ``every``, it goes on looking for small ones once the first is clear."""
        found = self._search(photo, 0, _LOOKS, every)
        if (score := found[0].score if found else 0) < _UPRIGHT:
            turned = [self._search(photo, turns, _LOOKS[:2], False) for turns in (1, 2, 3)]
            scores = [faces[0].score if faces else 0 for faces in turned]
            if max(scores) >= max(_TURNED, score + _TURNED_LEAD):
                turns = int(np.argmax(scores))
                found = self._search(photo, turns + 1, _LOOKS, True) if every else turned[turns]
        return found[:1] + [face for face in found[1:] if face.score >= _LEAST_OTHER_SCORE]

    def _search(self, photo: Image.Image, turns: int, looks: tuple[int, ...], every: bool) -> list[Detection]:
        found: list[Detection] = []
        for side in looks:
            found = _merged([face for face in found if face.clear], self._look(photo, side, turns), found)
            if side >= max(photo.size) or (found and found[0].clear and not every):
                break
        if not found or max(found[0].size.real, found[0].size.imag) > _TIGHT * max(photo.size):
            found = _merged(self._look(photo, 128, turns, border=32), found)
        return found

    def _look(self, photo: Image.Image, side: int, turns: int, border: int = 0) -> list[Detection]:
        """The faces of ``photo`` once it is shrunk to ``side``, and given so many quarter ``turns`` anticlockwise."""
        zoom = side / max(photo.size) if border else min(1, side / max(photo.size))
        width, height = (max(1, round(length * zoom)) for length in photo.size)
        small = photo if zoom == 1 else photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)
        image = np.rot90(self._cv2.cvtColor(np.asarray(small), self._cv2.COLOR_RGB2BGR), turns)
        image = np.pad(image, ((border, border), (border, border), (0, 0))) if border else np.ascontiguousarray(image)
        middle, upright = complex(image.shape[1] - 1, image.shape[0] - 1) / 2, 1j**turns
        faces = []
        for row in self._detect(image):
            # The box's corner and size, and then the landmarks.
            points = row[:14].astype(np.float64).view(np.complex128)
            points[0] += points[1] / 2
            offset, size = abs(points[0] - middle) / max(width, height), points[1] / zoom
            standing = (size.real * size.imag) ** 0.5 * row[14] * np.exp(-((offset / _REACH) ** 2) / 2)
            points = (points - middle) * upright
            points = points.real * photo.width / width + 1j * points.imag * photo.height / height
            points += complex(photo.width - 1, photo.height - 1) / 2
            size = complex(size.imag, size.real) if turns % 2 else size
            faces.append(Detection(points[2:], points[0], size, row[14], standing, upright, row[3] >= _CLEAR_FACE))
        return faces

    def _detect(self, image: np.ndarray) -> Any:
        with self._network() as network:
            network.setInputSize(image.shape[1::-1])
            rows = network.detect(image)[1]
        return () if rows is None else rows[(rows[:, 2:4] > 0).all(1) & np.isfinite(rows).all(1)]

    @contextmanager
    def _network(self) -> Iterator[Any]:
        """OpenCV's detector keeps the size of its input, so each call borrows one of its own."""
        try:
            network = self._idle.get_nowait()
        except Empty:
            logging = self._cv2.utils.logging
            # OpenCV 5 warns about a setting of its own each time a detector is made.
            with _QUIET:
                level = logging.setLogLevel(logging.LOG_LEVEL_ERROR)
                try:
                    network = self._cv2.FaceDetectorYN.create(
                        "onnx", self._model, self._model[:0], (32, 32), _LEAST_SCORE
                    )
                finally:
                    logging.setLogLevel(level)
        yield network
        self._idle.put(network)


def _merged(*looks: list[Detection]) -> list[Detection]:
    """The faces of all the ``looks`` in order of standing, each as the first look that found it has it."""
    kept = list(looks[0])
    for faces in looks[1:]:
        kept += [face for face in faces if not any(_same_place(face, other) for other in kept)]
    return sorted(kept, key=lambda face: -face.standing)


def _same_place(face: Detection, other: Detection) -> bool:
    return abs(face.centre - other.centre) < max(abs(face.size), abs(other.size)) / 3
