"""Quality features of a face: its size and pose from the landmarks, its exposure and sharpness from the crop."""

import math

import torch
from torch import Tensor

_FLOOR = 1e-4
"""Keeps the logarithms finite on a flat image."""


def geometry(keypoints: Tensor, scale: Tensor) -> dict[str, Tensor]:
    """From ``keypoints`` (B, 6) on the canvas, and the canvas's ``scale`` (B,) in the photo. NaN where unknown.

    Yaw and pitch are no angles: they are the nose's offsets, across in eye distances and down as a share of the way
    from the eyes to the mouth.
    """
    left, right = keypoints[:, :1], keypoints[:, 1:2]
    nose, mouth_left, mouth_right = ((keypoints[:, 2:5] - (left + right) / 2) / (right - left)).unbind(1)
    eye_line = (right - left)[:, 0] * scale
    return {
        "log_eye_distance": eye_line.abs().log(),
        "yaw": nose.real,
        "pitch": nose.imag / ((mouth_left + mouth_right) / 2).imag.clamp(min=0.1),
        "roll": eye_line.angle(),
        "mouth_width": (mouth_right - mouth_left).abs(),
    }


def photometry(grey: Tensor) -> dict[str, Tensor]:
    """From crops ``grey`` (B, H, W), with values from 0 to 1."""
    pixels = grey.flatten(1)
    contrast, brightness = torch.std_mean(pixels, dim=1)
    across, down = grey.diff(n=2, dim=2), grey.diff(n=2, dim=1)
    laplacian = across[:, 1:-1] + down[:, :, 1:-1]
    gradient = (_mean_size(grey.diff(dim=1)) + _mean_size(grey.diff(dim=2))) / 2
    # The second difference along both axes passes noise and little else, with a gain of 6 (Immerkær's estimator).
    noise = _mean_size(across.diff(n=2, dim=1)) * (torch.pi / 2) ** 0.5 / 6
    levels = (pixels * 64).long().clamp(0, 63)
    shares = pixels.new_zeros(len(pixels), 64).scatter_add_(1, levels, torch.ones_like(pixels)) / pixels.shape[1]
    return {
        "brightness": brightness,
        "contrast": contrast,
        "log_sharpness": (laplacian.flatten(1).std(1) + _FLOOR).log(),
        "log_gradient": (gradient + _FLOOR).log(),
        "asymmetry": _mean_size(grey - grey.flip(2)) / (brightness + _FLOOR),
        "entropy": torch.special.entr(shares).sum(1) / math.log(2),
        "dark_fraction": shares[:, :6].sum(1),
        "bright_fraction": shares[:, -6:].sum(1),
        "log_noise": (noise + _FLOOR).log(),
    }


def _mean_size(values: Tensor) -> Tensor:
    return values.abs().mean((1, 2))
