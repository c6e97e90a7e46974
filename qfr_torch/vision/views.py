"""A second look: a face embedded in several views, which are pooled by their quality."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from qfr_torch.data.columns import is_unit_length
from qfr_torch.data.retake import Defect
from qfr_torch.numerics.groups import group_shares, group_sums
from qfr_torch.vision import registration
from qfr_torch.vision.embedders import Embedder
from qfr_torch.vision.faces import CANVAS

_MIDDLE_GREY = 115
_WIDER = 1.09
"""A detector places a poor face's landmarks too close together more often than too far apart."""
_NORM_POWER = 6
"""A view weighs as this power of its norm, which most networks make longer for a clearer face."""


class View(NamedTuple):
    """The face plus ``amount`` times its difference from its blur by ``sigma``: −1 smooths, and over 0 sharpens."""

    sigma: float = 0.0
    amount: float = 0.0
    mirrored: bool = False
    zoom: float = 1.0


def _four(first: tuple[float, float], second: tuple[float, float]) -> list[View]:
    return [View(*first), View(*first, True, _WIDER), View(*second, True), View(*second, False, _WIDER)]


_SMOOTHED, _SHARPENED = _four((0.9, -1), (1.4, -1)), _four((1.5, 1.5), (3, 2.5))
_REMEDIES = {
    Defect.DARK: _four((0, 0), (0.9, -1)),
    Defect.GRAINY: _SMOOTHED,
    Defect.BLURRED: _SHARPENED,
    Defect.SMALL: _SHARPENED,
    **dict.fromkeys((Defect.BRIGHT, Defect.TURNED, Defect.COVERED), _four((0, 0), (0, 0))[1:]),
}
"""The views that help with each defect. A dark face is brightened too."""


def embed_in_views(canvases: Tensor, defects: Sequence[Sequence[Defect]], embedder: Embedder, views: str) -> Tensor:
    """The embeddings (B, d) of ``canvases`` (B, 3, S, S): in ``one`` view, with a ``mirror``, or as ``auto`` finds."""
    crops, owners = [registration.crop(canvases, embedder.size)], list(range(len(canvases)))
    if views == "mirror":
        crops, owners = [crops[0], crops[0].flip(3)], owners * 2
    for row, found in enumerate(defects) if views == "auto" else ():
        remedy = next((_REMEDIES[defect] for defect in found if defect in _REMEDIES), [])
        canvas = canvases[row : row + 1]
        if Defect.DARK in found:
            canvas = canvas * (_MIDDLE_GREY / crops[0][row].mean().clamp_min(3))
        crops += [_seen(canvas, view, embedder.size) for view in remedy]
        owners += [row] * len(remedy)
    if len(crops) == 1:
        return embedder(crops[0])
    embeddings = embedder(torch.cat(crops))
    groups, norms = torch.tensor(owners, device=embeddings.device), embeddings.norm(dim=1, keepdim=True)
    shares = group_shares((norms / norms[groups]).pow(_NORM_POWER), groups, len(canvases))
    # The mean of views that disagree is short, which a model reads as poor quality. A network of unit vectors keeps
    # those.
    pooled = group_sums(shares * embeddings, groups, len(canvases))
    return pooled / pooled.norm(dim=1, keepdim=True) if is_unit_length(norms).all() else pooled


def _seen(canvas: Tensor, view: View, size: tuple[int, int]) -> Tensor:
    if view.amount:
        sigma = view.sigma * canvas.shape[-1] / CANVAS
        canvas = canvas + view.amount * (canvas - gaussian_blur(canvas, [2 * round(2.5 * sigma) + 1] * 2, [sigma] * 2))
    crop = registration.crop(canvas.clamp(0, 255), size, view.zoom)
    return crop.flip(3) if view.mirrored else crop
