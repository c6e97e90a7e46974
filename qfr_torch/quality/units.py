"""Telling a feature in the wrong unit from a poor photo."""

import math

import numpy as np

from qfr_torch.base.errors import InputError

_FRACTION = (-0.5, 2.0)
_POSSIBLE = {
    **dict.fromkeys(("brightness", "contrast", "dark_fraction", "bright_fraction", "detector_score"), _FRACTION),
    "roll": (-1.1 * math.pi, 1.1 * math.pi),
    "entropy": (-1.0, 9.0),
    **dict.fromkeys(("log_eye_distance", "log_sharpness", "log_gradient", "log_noise"), (-25.0, 12.0)),
}
"""Beyond these, with room to spare, no photo has the features that this package measures."""
_TOLERATED = 0.05
"""So many impossible rows may be damaged ones, which are merely unfamiliar."""
_MANY = 8
_FACTOR, _FACTOR_OF_FEW = 25, 100
"""How many times its size in training any other feature must be, in many images and in a few, to be in another unit."""


def check_units(values: np.ndarray, names: list[str], centres: np.ndarray, spreads: np.ndarray) -> None:
    """Refuses a column of ``values`` (N, F) that cannot be what had such ``centres`` and ``spreads`` (F,) in
    training."""
    suspects = (np.abs(values - centres) > 3 * spreads).any(0) & (spreads > 0)
    for column in np.flatnonzero(suspects):
        found, name = values[np.isfinite(values[:, column]), column], names[column]
        if len(found) and _is_another_unit(found, name, centres[column], spreads[column]):
            raise InputError(
                f"the feature {name!r} is from {found.min():.3g} to {found.max():.3g} here, and was about "
                f"{centres[column]:.3g} ± {spreads[column]:.2g} in training; give it in the unit that it had there"
            )


def _is_another_unit(found: np.ndarray, name: str, centre: float, spread: float) -> bool:
    low, high = _POSSIBLE.get(name, (math.nan, math.nan))
    if low < centre - spread and centre + spread < high:
        return bool(np.mean((found < low) | (found > high)) > _TOLERATED)
    size, typical = math.hypot(centre, spread), np.median(np.abs(found))
    if len(found) < _MANY:
        return bool(typical > max(_FACTOR_OF_FEW * size, 1))
    # A unit scales the spread too, which neither a shifted nor a constant column does.
    larger = typical > max(_FACTOR * size, 1) and found.std() > _FACTOR * spread / 3
    smaller = np.abs(found).max() < size / _FACTOR and 0 < found.std() < spread / _FACTOR
    return bool(larger or smaller)
