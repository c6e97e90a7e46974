"""Finding a photo's face and its five landmarks with YuNet."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image

from qfr_torch.base.errors import InputError, first_line
from qfr_torch.base.files import PathLike
from qfr_torch.vision.hub import YUNET, optional, sha256
from qfr_torch.vision.images import AcquisitionError

_LOOKS = (256, 640, 1280)
"""The long side to which a photo is shrunk. The next is tried only when the face is small or none is found."""
_CLEAR_FACE = 64
"""The height in pixels from which a closer look no longer improves the landmarks."""
_TIGHT = 0.6
"""The share of the photo's long side above which a face needs a border to be seen whole."""
_THRESHOLD = 0.6


class YuNet:
    """The detector, which several threads may call at once. Of several faces it takes the largest."""

    def __init__(self, path: PathLike | None = None) -> None:
        self._cv2 = optional("cv2")
        self._path = YUNET.fetch(path)
        self._threads, self._lock = threading.local(), threading.Lock()
        self.identity = sha256(self._path)
        try:
            self._network().detect(np.zeros((32, 32, 3), dtype=np.uint8))
        except self._cv2.error as error:
            raise InputError(f"{self._path} is not YuNet ({first_line(error)}); name {YUNET.filename}") from error

    def __call__(self, photo: Image.Image) -> tuple[np.ndarray, float]:
        """The five landmarks, as complex points, and the detector's confidence."""
        best, longest = None, max(photo.size)
        for side in _LOOKS:
            found = self._look(photo, side)
            best = best if found is None else found
            if side >= longest or (found is not None and found[3] * side / longest >= _CLEAR_FACE):
                break
        if best is None or best[2:4].max() > _TIGHT * longest:
            found = self._look(photo, 128, border=32)
            best = best if found is None else found
        if best is None:
            raise AcquisitionError("no face found")
        return best[4:14].reshape(5, 2) @ [1, 1j], float(best[14])

    def _look(self, photo: Image.Image, side: int, border: int = 0) -> np.ndarray | None:
        """The largest face as YuNet gives it (box, landmarks, score), in the pixels of ``photo``."""
        zoom = side / max(photo.size) if border else min(1, side / max(photo.size))
        width, height = (max(1, round(length * zoom)) for length in photo.size)
        small = np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1))
        image = np.pad(small[:, :, ::-1], ((border, border), (border, border), (0, 0)))
        network = self._network()
        network.setInputSize(image.shape[1::-1])
        faces = network.detect(np.ascontiguousarray(image))[1]
        if faces is None:
            return None
        face = faces[(faces[:, 2] * faces[:, 3]).argmax()].astype(np.float64)
        stretch = np.divide(photo.size, (width, height))
        face[2:4] *= stretch
        face[4:14] = ((face[4:14].reshape(5, 2) - border + 0.5) * stretch - 0.5).ravel()
        return face

    def _network(self) -> Any:
        """OpenCV's detector keeps the size of its input, so each thread has its own."""
        if not hasattr(self._threads, "network"):
            # From bytes, because OpenCV cannot open every path that Python can.
            model, config = np.fromfile(self._path, dtype=np.uint8), np.empty(0, dtype=np.uint8)
            with self._quiet():
                self._threads.network = self._cv2.FaceDetectorYN.create("onnx", model, config, (32, 32), _THRESHOLD)
        return self._threads.network

    @contextmanager
    def _quiet(self) -> Iterator[None]:
        """OpenCV 5 warns about a setting of its own each time a detector is made."""
        logging = self._cv2.utils.logging
        with self._lock:
            level = logging.setLogLevel(logging.LOG_LEVEL_ERROR)
            try:
                yield
            finally:
                logging.setLogLevel(level)
