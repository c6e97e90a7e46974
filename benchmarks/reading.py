"""Reading photos and score files, beside the plain ways to do the same.

The environment names what is not part of the project:

- ``QFR_DATA``: the research data, for IMM's photos.
- ``QFR_YUNET``: YuNet's file, where the hub does not deliver it.
- ``QFR_BOB_PYTHON``: a Python that has bob.measure, which pins an older NumPy.
"""

import math
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import polars as pl
import torch
from torchvision.models import mobilenet_v2

from benchmarks.harness import Row, qfr, seconds
from qfr_torch import metrics
from qfr_torch.base.errors import InputError
from qfr_torch.data.recipe import Photos
from qfr_torch.io.samples import read_samples
from qfr_torch.io.scores import read_scores
from qfr_torch.vision.faces import CROP, MARGIN, TEMPLATE
from qfr_torch.vision.hub import SFACE, YUNET

LINES = 10_000_000
COPIES = 4
REPEATS = 3

# Like ours, this is timed after its imports and at its best of several runs, so Numba's compilation does not count.
_BOB = f"""
import sys, timeit
import bob.measure
eer = lambda: bob.measure.eer(*bob.measure.load.split(sys.argv[1]))
print(eer(), min(timeit.repeat(eer, number=1, repeat={REPEATS})))
"""


def rows(folder: Path) -> Iterator[Row]:
    ours, command, theirs = embed_rate(folder)
    yield Row(f"embedding {240 * COPIES} photos", ours, "a plain loop over the same models", theirs, must=1)
    yield Row("the same by `qfr embed`, start-up included", command, "that loop, without start-up", theirs, must=1)
    ours, theirs = score_file_rate(folder)
    yield Row("the EER of a file of 10,000,000 lines", ours, "bob.measure", theirs, must=3)


def score_file_rate(folder: Path) -> tuple[float, float]:
    """Reading ten million lines of ``label score``, which are written to ``folder``, and finding their EER."""
    path = folder / "scores.txt"
    generator = np.random.default_rng(0)
    genuine = generator.random(LINES) < 0.01
    columns = {"label": np.where(genuine, 1, -1), "score": generator.normal(2.0 * genuine)}
    pl.DataFrame(columns).write_csv(path, separator=" ", include_header=False)

    def eer() -> float:
        read = read_scores(path)
        scores, labels = read.scores[0].numpy(), np.asarray(read.labels)
        return metrics.eer(scores[labels], scores[~labels])

    output = subprocess.check_output([os.environ["QFR_BOB_PYTHON"], "-c", _BOB, path], text=True)
    bobs_eer, bobs_time = map(float, output.split())
    if not math.isclose(eer(), bobs_eer, abs_tol=1e-6):
        raise AssertionError(f"our EER is {eer()}, and bob.measure's {bobs_eer}")
    return seconds(eer, REPEATS), bobs_time


def embed_rate(folder: Path) -> tuple[float, float, float]:
    """Detecting and embedding copies of IMM's photos, which are written to ``folder``. Both sides load the models."""
    imm = Path(os.environ.get("QFR_DATA", Path(__file__).parents[2] / "shared" / "data")) / "imm"
    photos = folder / "photos"
    photos.mkdir(exist_ok=True)
    for photo in imm.glob("*.jpg"):
        for copy in range(COPIES):
            shutil.copyfile(photo, photos / f"{photo.stem}{copy}.jpg")
    detector, embedder = YUNET.fetch(os.environ.get("QFR_YUNET")), _embedder(folder)
    recipe = Photos({"name": "yunet", "path": detector}, {"name": "onnx", "path": embedder})
    command = qfr(
        "embed", f"data.path={photos}", f"detector.path={detector}", f"embedder.path={embedder}", f"out={folder}"
    )[0]
    ours = seconds(lambda: read_samples(photos, photos=recipe), 1)
    return ours, command, seconds(lambda: _plain_loop(photos, detector, embedder), 1)


def _embedder(folder: Path) -> Path:
    """SFace, or else an untrained MobileNet that likewise takes one face at a time."""
    try:
        return SFACE.fetch()
    except InputError:
        path = folder / "mobilenet.onnx"
        torch.onnx.export(mobilenet_v2(num_classes=128).eval(), (torch.zeros(1, 3, CROP, CROP),), path, verbose=False)
        return path


def _plain_loop(photos: Path, detector_file: Path, embedder_file: Path) -> np.ndarray:
    """One photo after another, as OpenCV's tutorial does it. It measures no quality."""
    detector = cv2.FaceDetectorYN.create(str(detector_file), "", (320, 320), 0.6)
    session = onnxruntime.InferenceSession(embedder_file)
    template = np.stack([TEMPLATE.real, TEMPLATE.imag], axis=1) - MARGIN
    embeddings = []
    for file in sorted(photos.iterdir()):
        image = cv2.imread(str(file))
        detector.setInputSize(image.shape[1::-1])
        landmarks = detector.detect(image)[1][0, 4:14].reshape(5, 2)
        crop = cv2.warpAffine(
            image, cv2.estimateAffinePartial2D(landmarks, template, method=cv2.LMEDS)[0], (CROP, CROP)
        )
        embeddings.append(
            session.run(None, {session.get_inputs()[0].name: cv2.dnn.blobFromImage(crop, swapRB=True)})[0]
        )
    return np.concatenate(embeddings)
