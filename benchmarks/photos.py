"""The photo route on real photos, with a real network. Prints Markdown tables.

    python -m benchmarks.photos [TABLE ...]

``QFR_PHOTOS`` names a folder with ``lfw/``, ``cfp/``, ``frmdb/``, ``yunet.onnx``, and ``net.onnx``, which takes BGR.
"""

import os
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from PIL import Image

from benchmarks.bilinear_service import Rows, judge, print_tables
from benchmarks.degrading import DEFECTS
from benchmarks.harness import seconds
from qfr_torch import PhotoReader, Samples, Verifier, fit
from qfr_torch.data.trials import deal
from qfr_torch.vision.faces import CROP, MARGIN, TEMPLATE

FOLDER = Path(os.environ.get("QFR_PHOTOS", "photos"))
WORDS = {
    "blur": "blurred",
    "noise": "grainy",
    "darkness": "too dark",
    "glare": "too bright",
    "smallness": "too small",
    "mask": "covered",
    "blindfold": "covered",
}
_MIXED = ["clean"] * 6 + ["blur", "noise", "darkness", "smallness", "compression"] * 2 + ["mask", "blindfold"]
Load = Callable[[Path], Path | Image.Image]


@cache
def reader(views: str = "auto") -> PhotoReader:
    return PhotoReader(FOLDER / "yunet.onnx", FOLDER / "net.onnx", channels="bgr", views=views)


def read(files: Sequence[Path], load: Load = Path, views: str = "auto", depth: int = 0) -> Samples:
    """The samples of ``files``, whose people are named by the folder at this ``depth`` above them."""
    parts = [reader(views)([load(file) for file in files[start : start + 512]]) for start in range(0, len(files), 512)]
    return Samples.concatenate(parts).replace(subjects=[file.parents[depth].name for file in files], names=None)


def spoilt(defect: str | None = None, least: float = 0.0) -> Load:
    """Gives each photo this ``defect``, at a strength of ``least`` or more; or else gives two in three any defect."""

    def load(file: Path) -> Path | Image.Image:
        generator = np.random.default_rng(zlib.crc32(file.name.encode()))
        kind = defect or generator.choice(_MIXED)
        return file if kind == "clean" else DEFECTS[kind](Image.open(file), generator.uniform(least, 1), generator)

    return load


@cache
def lfw_people() -> list[list[Path]]:
    """Up to four photos of each person who has two or more."""
    return [files[:4] for folder in sorted((FOLDER / "lfw").iterdir()) if len(files := sorted(folder.iterdir())) > 1]


@cache
def clean_model() -> Verifier:
    return fit(read([file for files in lfw_people()[:400] for file in files]))


def shared_defects() -> Rows:
    """A model of 400 clean LFW people, on 400 others whose photos share a defect; in per cent"""
    yield ["defect", "strangers matched", "genuine pairs matched", "first reason right"]
    verifier = clean_model()
    for defect in ("clean", *DEFECTS):
        first, second = (read([files[n] for files in lfw_people()[400:800]], spoilt(defect, 0.2)) for n in (0, 1))
        shifts = (verifier.verify(first, second[np.roll(np.arange(400), n)]).outcomes == "match" for n in range(100))
        genuine, *strangers = shifts
        words = np.char.partition(first.retake, ", ")[:, 0] == WORDS.get(defect, "")
        right = 100 * words[~first.failed].mean() if defect in (*WORDS, "clean") else ""
        yield [defect, 100 * np.mean(strangers), 100 * genuine.mean(), right]


def enlarged() -> Rows:
    """The same model, on those people's pairs with the probe enlarged; in per cent"""
    yield ["enlarged", "genuine pairs matched", "inconclusive", "outcomes changed: genuine", "impostor"]
    verifier, people, before = clean_model(), lfw_people()[400:800], None
    gallery = read([files[1] for files in people])
    for factor in (1, 2, 4, 8):
        size = 250 * factor, 250 * factor
        probes = read([files[0] for files in people], lambda file, size=size: Image.open(file).resize(size))
        outcomes = np.array([verifier.verify(probes, gallery[np.roll(np.arange(400), n)]).outcomes for n in range(100)])
        before = outcomes if before is None else before
        shares = outcomes[0] == "match", outcomes[0] == "inconclusive", *np.split(outcomes != before, [1])
        yield [f"{factor} times", *(100 * each.mean() for each in shares)]


def views() -> Rows:
    """The default model's EER in per cent over five folds, with one view and by default"""
    yield ["photos", "one view", "by default", "ratio"]
    sets = {
        "LFW, degraded": ([file for files in lfw_people() for file in files], spoilt(), 0),
        "CFP": (sorted(FOLDER.glob("cfp/Data/Images/*/*/*.jpg")), Path, 1),
        "FRMDB": (sorted(FOLDER.glob("frmdb/cropped/*/*/*.png")), Path, 0),
    }
    for name, (files, load, depth) in sets.items():
        rates = []
        for option in ("one", "auto"):
            samples = read(files, load, option, depth)
            samples = samples[~samples.failed]
            masks = [deal(samples.numbered(), 5, 0) == fold for fold in range(5)]
            rates.append(100 * judge([fit(samples[~each]) for each in masks], [samples[each] for each in masks]).eer)
        yield [name, *rates, rates[1] / rates[0]]


def speed() -> Rows:
    """Milliseconds a photo, on clean LFW"""
    yield ["job", "ours", "peer", "its figure", "ratio"]
    files = [files[0] for files in lfw_people()[:600]]
    detector = cv2.FaceDetectorYN.create(str(FOLDER / "yunet.onnx"), "", (250, 250), 0.6)
    session, template = onnxruntime.InferenceSession(FOLDER / "net.onnx"), TEMPLATE - MARGIN * (1 + 1j)

    def direct(data: bytes) -> object:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        points = detector.detect(image)[1][0, 4:14].reshape(5, 2)
        matrix = cv2.estimateAffinePartial2D(points, torch.view_as_real(torch.from_numpy(template)).numpy())[0]
        blob = cv2.dnn.blobFromImage(cv2.warpAffine(image, matrix, (CROP, CROP)), 1 / 127.5, mean=(127.5,) * 3)
        return session.run(None, {session.get_inputs()[0].name: blob})

    uploads = [file.read_bytes() for file in files[:100]]
    ours, theirs = (10 * seconds(lambda call=call: [*map(call, uploads)]) for call in (reader("one"), direct))
    yield ["one photo through a `PhotoReader`, one view", ours, "the two models called directly", theirs, ours / theirs]
    auto, one = (seconds(lambda option=option: reader(option)(files), 3) / 0.6 for option in ("auto", "one"))
    yield ["600 photos, by default", auto, "with one view", one, auto / one]


if __name__ == "__main__":
    print_tables([shared_defects, enlarged, views, speed], digits=2)
