"""Faces that share a photo, of which only one can be any one person."""

import numpy as np
import torch

from qfr_torch.data.samples import Samples
from qfr_torch.numerics.groups import places_in_groups


def photo_numbers(samples: Samples) -> np.ndarray:
    """A number (N,) for the photo that each face was found in, which is its own unless ``photo`` says otherwise."""
    rows = np.arange(len(samples))
    if "photo" not in samples.extra:
        return rows
    # Tables that were read apart and then joined may each have a photo of the same name, and so faces of the same name.
    repeats = places_in_groups(torch.from_numpy(np.unique(samples.names, return_inverse=True)[1])).numpy()
    photos = np.unique(samples.extra["photo"], return_inverse=True)[1] + len(rows) * (1 + repeats)
    return np.unique(np.where(samples.extra["photo"] == "", rows, photos), return_inverse=True)[1]


def outscored(photos: np.ndarray, faces: np.ndarray, people: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The mask (T,) of the claims that a face is a person, for which another face of the photo has a higher score.

    Args:
        photos: (N,) the :func:`photo_numbers` of all the faces.
        faces, people, scores: (T,) each claim's face, as a row of ``photos``; its person; and its score.
    """
    order = np.argsort(-scores, kind="stable")
    keys = np.column_stack([photos[faces], np.unique(people, return_inverse=True)[1]])[order]
    _, best, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return (faces[order] != faces[order][best][groups.ravel()])[order.argsort()]
