"""The figures that describe one method's scores, as they stand in ``metrics.json``."""

from typing import Any

from qfr_torch.metrics.distribution import Classes
from qfr_torch.metrics.rates import cllr, eer, fnmr_at_fmr, min_cllr

DEFAULT_FMR = 1e-3
"""The false match rate that matters to a user who names none."""
RATES = (1e-2, 1e-3, 1e-4, 1e-5)
"""The false match rates at which figures are given, wherever there are pairs enough."""


def summarise(scores: Classes, calibrated: bool, fmr: float | None = None) -> dict[str, Any]:
    """The counts, the EER, the FNMR at ``fmr`` and at the usual rates, and the costs of calibration."""
    genuine, impostor = scores
    rates = sorted({*RATES, fmr or RATES[0]}, reverse=True)
    figures = {
        "eer": eer(genuine, impostor),
        "fnmr_at_fmr": {
            rate_key(rate): fnmr_at_fmr(genuine, impostor, rate) for rate in rates if rate * impostor.total >= 1
        },
        "min_cllr": min_cllr(genuine, impostor),
        "genuine": genuine.total,
        "impostor": impostor.total,
    }
    return figures | {"cllr": cllr(genuine, impostor)} if calibrated else figures


def rate_key(rate: float) -> str:
    """A rate as a key of ``metrics.json``, such as ``0.001``."""
    return f"{rate:g}"


def is_missed(reached: float, target: float) -> bool:
    """Whether a false match rate is over its ``target`` by more than it varies between sets of people."""
    return reached > 1.25 * target
