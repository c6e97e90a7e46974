"""Ridge regression that chooses its own penalty."""

import torch
from torch import Tensor

_PENALTIES = [10 ** (step / 4) for step in range(-12, 13)]
"""In units of the inputs' mean sum of squares."""
_PARAMETER_COST = 1.4
"""Plain generalised cross-validation now and then smooths far too little, so each parameter counts as more than one."""


def ridge(inputs: Tensor, targets: Tensor, freedom: int) -> Tensor:
    """The weights (F, K) from centred ``inputs`` (N, F) to centred ``targets`` (N, K), by generalised cross-validation.

    ``freedom`` is N less the number of means that centring took out.
    """
    energy = targets.square().sum().double()
    return ridge_of_sums((inputs.T @ inputs).double(), (inputs.T @ targets).double(), energy, freedom).to(inputs)


def ridge_of_sums(squares: Tensor, crossed: Tensor, energy: Tensor, freedom: int) -> Tensor:
    """:func:`ridge` from the inputs' sums of ``squares`` (F, F), those ``crossed`` with the targets, and the targets'
    ``energy``."""
    energies, axes = torch.linalg.eigh(squares)
    energies, products = energies.clamp_min(0), axes.T @ crossed
    penalties = (energies.mean() + 1e-9) * energies.new_tensor(_PENALTIES)[:, None]
    damped = energies + penalties
    explained = ((damped + penalties) / damped.square()) @ products.square().sum(1)
    spare = (freedom - _PARAMETER_COST * (energies / damped).sum(1)).clamp_min(1e-6)
    best = ((energy - explained) / spare.square()).argmin()
    return axes @ (products / damped[best, :, None])
