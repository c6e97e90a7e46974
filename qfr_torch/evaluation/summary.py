"""The figures that describe one method's scores, as they stand in ``metrics.json``."""

from typing import Any

from qfr_torch.evaluation import metrics
from qfr_torch.evaluation.distribution import Distribution

RATES = (1e-2, 1e-3, 1e-4, 1e-5)
"""The false match rates at which figures are given, wherever there are pairs enough."""


def summarise(
    genuine: Distribution, impostor: Distribution, calibrated: bool, fmr: float | None = None
) -> dict[str, Any]:
    """The counts, the EER, the FNMR at ``fmr`` and at the usual rates, and the costs of calibration."""
    rates = sorted({*RATES, fmr or RATES[0]}, reverse=True)
    figures = {
        "eer": metrics.eer(genuine, impostor),
        "fnmr_at_fmr": {
            rate_key(rate): metrics.fnmr_at_fmr(genuine, impostor, rate) for rate in rates if rate * impostor.total >= 1
        },
        "min_cllr": metrics.min_cllr(genuine, impostor),
        "genuine": genuine.total,
        "impostor": impostor.total,
    }
    return figures | {"cllr": metrics.cllr(genuine, impostor)} if calibrated else figures


def rate_key(rate: float) -> str:
    """A rate as a key of ``metrics.json``, such as ``0.001``."""
    return f"{rate:g}"
