"""The settings by which photos become samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qfr_torch.base.errors import InputError, unknown

if TYPE_CHECKING:
    import torch

DETECTORS = ("yunet", "none")
EMBEDDERS = ("auto", "sface", "onnx", "module", "pixels", "none")
CROPS = " on aligned crops"
"""How ``Samples.embedder`` ends when the photos were taken as they are."""

_MODULE_KEYS = ("target", "arguments")
_REMEDIES = {
    "onnx": "name that file with embedder.path=FILE",
    "module": "name it again with embedder=module embedder.target=NAME",
}


@dataclass(frozen=True)
class Photos:
    """How photos are registered, measured and embedded.

    Attributes:
        detector: A config from ``conf/detector``: its ``name``, and maybe the ``path`` of its model.
        embedder: Likewise from ``conf/embedder``.
        perturb: Whether to embed each face under 24 perturbations of its eyes as well.
        eye_noise: The deviation of Gaussian noise on the eyes' positions, as a fraction of their distance.
        seed: Seeds that noise.
        device: Where the warps and the embedder run.
        cache: A folder that keeps finished batches, so that an interrupted run resumes.
        fallback: The embedder that ``auto`` means when it has no path.
        trained_with: The ``Samples.embedder`` of a model that the photos must suit; empty if the model does not say.
    """

    detector: Mapping[str, Any] = field(default_factory=lambda: {"name": "yunet"})
    embedder: Mapping[str, Any] = field(default_factory=lambda: {"name": "auto"})
    perturb: bool = False
    eye_noise: float = 0.0
    seed: int = 0
    device: str | torch.device = "cpu"
    cache: Path | None = None
    fallback: str = "sface"
    trained_with: str | None = None

    def __post_init__(self) -> None:
        for kind, config, known in ("detector", self.detector, DETECTORS), ("embedder", self.embedder, EMBEDDERS):
            if config.get("name") not in known:
                raise unknown(kind, config.get("name"), known)
            keys = ("name", "path", *(_MODULE_KEYS if config["name"] == "module" else ()))
            if unused := config.keys() - set(keys):
                raise unknown(f"option of {kind}={config['name']}:", min(unused), keys[1:])
            if config.get("path") and config["name"] in ("none", "pixels"):
                raise InputError(f"{kind}={config['name']} reads no file; leave out {kind}.path")
        if not (isinstance(self.eye_noise, int | float) and 0 <= self.eye_noise <= 1):
            raise InputError(f"eye_noise is a fraction of the eye distance, from 0 to 1, not {self.eye_noise!r}")
        if self.eye_noise and self.crops:
            raise InputError("eye_noise moves the eyes, which detector=none does not locate; leave one of them out")

    @property
    def crops(self) -> bool:
        """Whether the photos are aligned already."""
        return self.detector["name"] == "none"

    @property
    def embedder_name(self) -> str:
        """The kind of embedder, with ``auto`` resolved."""
        if self.embedder["name"] != "auto":
            return self.embedder["name"]
        return "onnx" if self.embedder.get("path") else self.fallback

    def resolved(self) -> Photos:
        """These settings, completed to repeat those that ``trained_with`` records.

        That text comes from a model file, so it picks only among the built-in embedders and never names code to run.
        """
        if (text := self.trained_with) is None:
            return self
        photos = replace(self, detector={"name": "none"}) if text.endswith(CROPS) else self
        if self.embedder["name"] != "auto" or self.embedder.get("path") or self.fallback == "none":
            return photos
        kind = text.partition(" ")[0]
        if kind in ("sface", "pixels", "none"):
            return replace(photos, embedder={"name": kind})
        origin = f"the embedder {text!r}" if text else "embeddings that do not say what made them"
        remedy = _REMEDIES.get(kind, "give it embeddings of that kind, or name their network with embedder.path=FILE")
        raise InputError(f"the model cannot embed photos by itself, as it was trained on {origin}; {remedy}")
