"""The Hydra configs, installed as ``qfr_torch.conf``."""
