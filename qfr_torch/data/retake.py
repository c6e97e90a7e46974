"""The reasons to take a photo again, as ``Samples.retake`` lists them."""

from enum import StrEnum

import numpy as np

SEPARATOR = ", "
_MARKS_A_TEMPLATE = 1 / 3
"""The share of a template's photos from which their defect is the template's."""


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


def pooled_defects(retake: np.ndarray, templates: np.ndarray, count: int) -> np.ndarray:
    """The defects (count,) of templates, from each photo's ``retake`` (N,) and the number of its template.

    One photo with several faces is enough, since it may have put another person in the template.
    """
    pooled, sizes, poor = np.full(count, "", dtype=object), np.bincount(templates, minlength=count), retake != ""
    for defect in Defect:
        photos = np.bincount(templates[poor][having(retake[poor], defect)], minlength=count)
        marked = (photos > 0) & (photos >= sizes * _MARKS_A_TEMPLATE * (defect != Defect.SEVERAL_FACES))
        pooled[marked] += f"{SEPARATOR}{defect}"
    return np.char.lstrip(pooled.astype(str), SEPARATOR)


def having(retake: np.ndarray, defect: Defect) -> np.ndarray:
    """The mask of the photos that have ``defect``."""
    return np.char.find(retake, str(defect)) >= 0
