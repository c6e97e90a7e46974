"""A batch of faces as samples: their quality features, their appearance and their embeddings."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2.functional import center_crop, rgb_to_grayscale

from qfr_torch.data.samples import Samples
from qfr_torch.vision import measures, registration
from qfr_torch.vision.embedders import Embedder
from qfr_torch.vision.faces import CROP, Face
from qfr_torch.vision.landmarks import keypoints_of, unknown_points


@torch.no_grad()
def describe(
    faces: Sequence[Face],
    embedder: Embedder | None,
    points: int,
    *,
    perturb: bool = False,
    device: str | torch.device = "cpu",
) -> Samples:
    """All that is computed from the canvases. A failure to acquire has NaN in every numeric column.

    Each face keeps its landmarks if it has ``points`` of them, and otherwise gives its five. With 0 none are kept.
    """
    canvases = torch.from_numpy(np.stack([face.canvas for face in faces])).to(device).permute(0, 3, 1, 2)
    canvases = canvases.contiguous().float()
    keypoints = torch.from_numpy(np.stack([face.keypoints for face in faces])).to(device, torch.complex64)
    scale = keypoints.new_tensor([face.scale for face in faces])
    score = canvases.new_tensor([face.score for face in faces])
    grey = rgb_to_grayscale(canvases)
    crops = center_crop(grey, [CROP, CROP])[:, 0] / 255
    features = measures.geometry(keypoints, scale) | {"detector_score": score} | measures.photometry(crops)
    assumed = registration.completed(keypoints)
    columns = {
        "features": torch.stack(list(features.values()), dim=1),
        "appearance": registration.appearance(grey, assumed) / 255,
    }
    if points:
        landmarks = np.stack([_landmarks(face, points) for face in faces])
        columns["landmarks"] = torch.view_as_real(torch.from_numpy(landmarks)).float()
    if embedder is not None:
        columns |= _embeddings(grey if embedder.on_eyes else canvases, keypoints, assumed[:, :2], embedder, perturb)

    failures = np.array([face.failure for face in faces])
    numbers = {name: values.cpu() for name, values in columns.items()}
    for values in numbers.values():
        values[failures != ""] = torch.nan
    return Samples(failures=failures).replace(feature_names=list(features), **numbers)


def _landmarks(face: Face, points: int) -> np.ndarray:
    if face.failure:
        return unknown_points(points)
    return face.landmarks if len(face.landmarks) == points else keypoints_of(face.landmarks)[:points]


def _embeddings(
    canvases: Tensor, keypoints: Tensor, eyes: Tensor, embedder: Embedder, perturb: bool
) -> dict[str, Tensor]:
    grid = registration.crop_grid(*embedder.size, canvases.device)
    if embedder.on_eyes:
        grid = torch.where(keypoints[:, :1, None].isnan(), grid, registration.eye_grid(eyes))
    columns = {"embeddings": embedder.embed(registration.sample(canvases, grid))}
    if perturb:
        views = (registration.sample(canvases, moved) for moved in registration.perturbations(grid, eyes))
        columns["perturbed"] = torch.stack([embedder.embed(view) for view in views], dim=1)
    return columns
