"""The reasons to take a photo again, as ``Samples.retake`` lists them."""

from enum import StrEnum

import numpy as np

SEPARATOR = ", "


class Defect(StrEnum):
    """What can be wrong with a photo that has a face."""

    SEVERAL_FACES = "several faces"
    SMALL = "too small"
    DARK = "too dark"
    BRIGHT = "too bright"
    GRAINY = "grainy"
    BLURRED = "blurred"
    TURNED = "turned away"
    COVERED = "covered"


def common_defects(retake: np.ndarray | None) -> tuple[str, ...]:
    """The defects that a twentieth of some photos have, or more."""
    return () if retake is None else tuple(str(each) for each in Defect if having(retake, each).mean() >= 0.05)


def having(retake: np.ndarray, defect: Defect) -> np.ndarray:
    """The mask of the photos that have ``defect``."""
    return np.char.find(retake, str(defect)) >= 0
