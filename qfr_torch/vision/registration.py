"""Batched warps of the canvas. A grid (B, H, W) gives each output pixel's point on the canvas, as a complex number."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.vision.faces import CANVAS, CROP, MARGIN, TEMPLATE

REGISTERED = (64, 49)
"""The height and width of a face in Sadeghi and Kittler 2006."""
APPEARANCE = 32

_EYES = (12 + 20j, 36 + 20j)
"""Where the eyes lie in a registered face."""
_CHIN_DROP = 1.8
"""How many times further than the mouth the chin lies from the eyes."""
_STEPS = (0, 1, -1, 1j, -1j)


def sample(canvases: Tensor, grid: Tensor) -> Tensor:
    """Reads ``canvases`` (B, C, S, S), of any resolution, at ``grid`` (B, H, W), giving (B, C, H, W)."""
    points = torch.view_as_real(grid.expand(len(canvases), -1, -1)) * (2 / CANVAS) + (1 / CANVAS - 1)
    return F.grid_sample(canvases, points, padding_mode="border", align_corners=False)


def crop(canvases: Tensor, size: tuple[int, int], zoom: float = 1.0) -> Tensor:
    """The networks' crop (B, C, H, W) of ``canvases``, taking in ``zoom`` times as much."""
    if size == (CROP, CROP) and canvases.shape[-1] == CANVAS and zoom == 1:
        return canvases[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
    middle = (CANVAS - 1) / 2 * (1 + 1j)
    return sample(canvases, (crop_grid(*size, canvases.device) - middle) * zoom + middle)


def completed(keypoints: Tensor) -> Tensor:
    """``keypoints`` (B, 6), with the template's in place of the unknown and the chin estimated from the mouth."""
    five = torch.where(keypoints[:, :5].isnan(), torch.from_numpy(TEMPLATE).to(keypoints), keypoints[:, :5])
    eyes, mouth = five[:, :2].mean(1), five[:, 3:].mean(1)
    chin = torch.where(keypoints[:, 5].isnan(), eyes + _CHIN_DROP * (mouth - eyes), keypoints[:, 5])
    return torch.cat([five, chin[:, None]], dim=1)


def crop_grid(height: int, width: int, device: torch.device) -> Tensor:
    """The networks' crop, stretched to ``height`` × ``width``: (1, H, W)."""
    x, y = _pixels(height, width, device)
    return torch.complex((x + 0.5) * CROP / width, (y + 0.5) * CROP / height) + (MARGIN - 0.5) * (1 + 1j)


def eye_grid(eyes: Tensor) -> Tensor:
    """The similarity that registers a face on its ``eyes`` (B, 2): (B, 64, 49)."""
    grid = torch.complex(*_pixels(*REGISTERED, eyes.device))
    return _carried(grid, eyes.new_tensor([_EYES]), eyes)


def perturbations(grid: Tensor, eyes: Tensor) -> list[Tensor]:
    """``grid`` as it would be if the ``eyes`` (B, 2) had been put elsewhere, in 24 ways.

    Each eye stays or moves up, down, left or right by one pixel of the registered face: 5 × 5 ways, less the original.
    """
    step = (eyes[:, 1:] - eyes[:, :1]) / (_EYES[1] - _EYES[0])
    moves = [(left, right) for left in _STEPS for right in _STEPS if left or right]
    return [_carried(grid, eyes, eyes + step * eyes.new_tensor(move)) for move in moves]


def appearance(grey: Tensor, keypoints: Tensor) -> Tensor:
    """The affine warp from the eyes and chin of Ozay et al. 2009, Eq. 12: (B, 32, 32), from brows to chin."""
    left, right, *_, chin = keypoints[:, :, None, None].unbind(1)
    middle, side = (left + right) / 2, 2 * APPEARANCE
    x, y = _pixels(side, side, grey.device)
    across, down = 2 * (x + 0.5) / side - 1, 1.35 * (y + 0.5) / side - 0.35
    doubled = sample(grey, middle + across * (right - left) + down * (chin - middle))
    return doubled.view(-1, APPEARANCE, 2, APPEARANCE, 2).mean((2, 4))


def _carried(grid: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """``grid`` under the similarity that takes the pairs of points ``old`` (B, 2) to ``new``."""
    old, new = old[:, :, None, None], new[:, :, None, None]
    return new[:, 0] + (grid - old[:, 0]) * ((new[:, 1] - new[:, 0]) / (old[:, 1] - old[:, 0]))


def _pixels(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each pixel's x and y, as (1, H, W)."""
    x, y = (torch.arange(count, dtype=torch.float32, device=device) for count in (width, height))
    return x.expand(1, height, width), y[:, None].expand(1, height, width)
