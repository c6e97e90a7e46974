"""Checking, on the photos themselves, that a network is fed as it was trained."""

import warnings
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qfr_torch.vision.embedders import SCALES, Embedder

FEWEST_FACES, MOST_FACES = 8, 24
_SURELY_RIGHT, _USABLE, _CLEAR_LEAD = 6.0, 4.0, 1.5
"""A face's cosine with its mirror image lies 8 to 10 deviations above that of other pairs on a usable scale, and under
2.5 on a wrong one. Another scale is taken if it is usable, and leads by this factor."""
FEWEST_PEOPLE, MOST_PEOPLE = 20, 64
_SURE = 3.0
"""In standard errors."""


def better_scale(crops: Tensor, embedder: Embedder) -> str | None:
    """The name among ``SCALES`` of one that suits the network far better than its own, judged on ``crops`` (B, 3, H,
    W)."""
    if len(crops) < FEWEST_FACES or (own := _mirror_separation(crops, embedder)) >= _SURELY_RIGHT:
        return None
    found = {name: _mirror_separation(crops, embedder.with_options(scale)) for name, scale in SCALES.items()}
    if (best := max(found.values())) >= max(_USABLE, _CLEAR_LEAD * own):
        # A network still sees a face at half of the contrast, though not at twice. So the widest scale that works is
        # its own.
        good = [name for name, separation in found.items() if separation > 0.8 * best]
        return min(good, key=lambda name: (np.mean(SCALES[name]["std"]), -found[name]))
    if own < _USABLE / 2:
        warnings.warn(
            "the network hardly tells these faces apart; check embedder.mean, embedder.std and embedder.size",
            stacklevel=1,
        )
    return None


def warn_of_channels(first: Tensor, second: Tensor, embedder: Embedder) -> None:
    """Warns if the other order of channels tells people apart clearly better, given two crops of each."""
    other = replace(embedder, channels="rgb" if embedder.channels == "bgr" else "bgr")
    gains = _separations(other(first), other(second)) - _separations(embedder(first), embedder(second))
    if gains.mean() > _SURE * gains.std() / len(gains) ** 0.5 and gains.mean() > 0.05:
        warnings.warn(
            f"this network tells people apart better with embedder.channels={other.channels}; set that", stacklevel=1
        )


def _mirror_separation(crops: Tensor, embedder: Embedder) -> float:
    return float(np.nan_to_num(float(_separations(embedder(crops), embedder(crops.flip(3))).mean()), posinf=0))


def _separations(first: Tensor, second: Tensor) -> Tensor:
    """How far (B,) each row's cosine with its mate lies above the cosines of the other rows, in their deviations."""
    centre = (first.mean(0) + second.mean(0)) / 2
    cosines = F.normalize(first - centre) @ F.normalize(second - centre).T
    others = cosines[~torch.eye(len(cosines), dtype=torch.bool, device=cosines.device)]
    return (cosines.diagonal() - others.mean()) / others.std()
