"""Who is advised to take a photo again. Prints Markdown tables.

    python -m benchmarks.retake

``QFR_PHOTOS`` names a folder with ``yunet.onnx`` and ``utk/``, UTKFace's crops, which are named ``AGE_SEX_RACE_...``.
"""

import zlib

import numpy as np

from benchmarks.bilinear_service import Rows, print_tables
from benchmarks.photos import FOLDER
from qfr_torch import PhotoReader

RACES = ("White", "Black", "Asian", "Indian", "other")
SEXES = ("men", "women")


def groups() -> Rows:
    """UTKFace's adults with retake advice, in per cent: all, and the half on which no limit was tuned"""
    yield ["group", "photos", "advised", "photos held out", "advised of those"]
    files = [file for file in sorted(FOLDER.glob("utk/*.jpg")) if int(file.name.split("_")[0]) >= 18]
    samples = PhotoReader(FOLDER / "yunet.onnx", "none")(files)
    sex, race = np.array([file.name.split("_")[1:3] for file in files]).T
    held_out = np.array([zlib.crc32(file.name.encode()) % 2 == 1 for file in files])
    for names, codes in ((RACES, race), (SEXES, sex)):
        for code, name in enumerate(names):
            group = (codes == str(code)) & ~samples.failed.numpy()
            whole, half = (samples.retake[mask] != "" for mask in (group, group & held_out))
            yield [name, f"{len(whole):,}", 100 * whole.mean(), f"{len(half):,}", 100 * half.mean()]


if __name__ == "__main__":
    print_tables([groups], digits=2)
