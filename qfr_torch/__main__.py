"""``python -m qfr_torch``, the same as ``qfr``."""

from qfr_torch.cli import main

main()
