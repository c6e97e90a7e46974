"""A batch of faces as samples: their quality features, their appearance and their embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2.functional import rgb_to_grayscale

from qfr_torch.data.retake import SEPARATOR
from qfr_torch.data.samples import Samples
from qfr_torch.vision import measures, registration
from qfr_torch.vision.embedders import Embedder
from qfr_torch.vision.faces import CANVAS, CROP, Face
from qfr_torch.vision.landmarks import unknown_points
from qfr_torch.vision.views import embed_in_views


@torch.no_grad()
def describe(
    faces: Sequence[Face],
    embedder: Embedder | None,
    points: int,
    *,
    views: str = "one",
    perturb: bool = False,
    device: str | torch.device = "cpu",
) -> Samples:
    """All that is computed from the canvases. A failure to acquire has NaN in every numeric column.

    Each face keeps its landmarks if it has ``points`` of them, and otherwise gives its five. With 0 none are kept.
    """
    canvases = as_batch([face.canvas for face in faces], device)
    keypoints = torch.from_numpy(np.stack([face.keypoints for face in faces])).to(device, torch.complex64)
    grey, assumed = rgb_to_grayscale(canvases), registration.completed(keypoints)
    features = measures.geometry(keypoints, keypoints.new_tensor([face.scale for face in faces]))
    features["detector_score"] = canvases.new_tensor([face.score for face in faces])
    features |= measures.photometry(registration.crop(grey, (CROP, CROP))[:, 0] / 255)
    columns = {
        "features": torch.stack(list(features.values()), dim=1),
        "appearance": registration.appearance(grey, assumed) / 255,
    }
    if points:
        landmarks = np.stack([_landmarks(face, points) for face in faces])
        columns["landmarks"] = torch.view_as_real(torch.from_numpy(landmarks)).float()
    if embedder is not None:
        shown = grey if embedder.on_eyes else network_canvases(faces, device) if embedder.size[0] > CROP else canvases
        grid = registration.crop_grid(*embedder.size, canvases.device) if embedder.on_eyes or perturb else None
        if grid is not None and embedder.on_eyes:
            grid = torch.where(keypoints[:, :1, None].isnan(), grid, registration.eye_grid(assumed[:, :2]))
            columns["embeddings"] = embedder(registration.sample(shown, grid))
        else:
            columns["embeddings"] = embed_in_views(shown, [face.defects for face in faces], embedder, views)
        if grid is not None and perturb:
            grids = registration.perturbations(grid, assumed[:, :2])
            columns["perturbed"] = torch.stack([embedder(registration.sample(shown, each)) for each in grids], dim=1)
    failures, numbers = np.array([face.failure for face in faces]), {name: each.cpu() for name, each in columns.items()}
    for values in numbers.values() if any(failures) else ():
        values[failures != ""] = torch.nan
    extra = {"faces": [face.count for face in faces], "box": np.array([face.box for face in faces], dtype=np.float32)}
    retake = [SEPARATOR.join(face.defects) for face in faces]
    table: dict[str, Any] = {"failures": failures, "retake": retake, **numbers}
    return Samples(feature_names=list(features), extra=extra, **table)


def as_batch(canvases: Sequence[np.ndarray], device: str | torch.device) -> Tensor:
    """Canvases of bytes (S, S, 3) as floats (B, 3, S, S)."""
    batch = np.stack(canvases).transpose(0, 3, 1, 2)
    # Bytes are the least to send to a GPU, and NumPy converts them on a CPU without waking torch's threads.
    return (
        torch.from_numpy(batch.astype(np.float32 if torch.device(device).type == "cpu" else np.uint8, "C"))
        .to(device)
        .float()
    )


def network_canvases(faces: Sequence[Face], device: str | torch.device) -> Tensor:
    """The batch of each face's most detailed canvas. A failure has none, and is black."""
    largest = max((face.canvas if face.detail is None else face.detail for face in faces), key=len)
    shown = (face.canvas if len(largest) == CANVAS else face.detail for face in faces)
    return as_batch([np.zeros_like(largest) if each is None else each for each in shown], device)


def _landmarks(face: Face, points: int) -> np.ndarray:
    if face.failure:
        return unknown_points(points)
    return face.landmarks if len(face.landmarks) == points else face.in_photo[:points]
