"""Error rates and costs of calibration. ``qfr_torch.metrics`` offers those of :mod:`qfr_torch.metrics.rates`."""

from qfr_torch.metrics.rates import (
    auc,
    cllr,
    discard_curve,
    eer,
    eer_threshold,
    error_rates,
    fnmr_at_fmr,
    min_cllr,
    roc,
    threshold_at_fmr,
)

__all__ = [
    "auc",
    "cllr",
    "discard_curve",
    "eer",
    "eer_threshold",
    "error_rates",
    "fnmr_at_fmr",
    "min_cllr",
    "roc",
    "threshold_at_fmr",
]
