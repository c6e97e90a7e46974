"""The settings by which photos become samples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qfr_torch.base.errors import InputError, unknown
from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.data.provenance import Provenance

if TYPE_CHECKING:
    import torch

DETECTORS = ("yunet", "none")
EMBEDDERS = ("auto", "sface", "onnx", "module", "pixels", "none")
NETWORK_OPTIONS = ("channels", "mean", "std", "size", "views")
_CHOICES = {"channels": ("rgb", "bgr"), "views": ("one", "mirror", "auto"), "faces": ("main", "all")}
_MODULE_KEYS = ("target", "arguments")
_REMEDIES = {
    "onnx": "name that file with embedder.path=FILE",
    "module": "name it again with embedder=module embedder.target=NAME",
}


@dataclass(frozen=True)
class Photos:
    """How photos are registered, measured and embedded.

    Attributes:
        detector: A config from ``conf/detector``: its ``name``, and maybe the ``path`` of its model, and ``faces``.
        embedder: Likewise from ``conf/embedder``, with any of ``NETWORK_OPTIONS``.
        perturb: Whether to embed each face under 24 perturbations of its eyes as well.
        eye_noise: The deviation of Gaussian noise on the eyes' positions, as a fraction of their distance.
        seed: Seeds that noise.
        device: Where the warps and the embedder run.
        cache: A folder that keeps finished batches, so that an interrupted run resumes.
        fallback: The embedder that ``auto`` means when it has no path.
        trained_with: The ``Samples.embedder`` of a model that the photos must suit; empty if the model does not say.
        processes: Those that share the photos of a folder.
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
    processes: Processes = ALONE

    def __post_init__(self) -> None:
        for kind, config, known in ("detector", self.detector, DETECTORS), ("embedder", self.embedder, EMBEDDERS):
            if config.get("name") not in known:
                raise unknown(kind, config.get("name"), known)
            keys = ["name", "path", *(("faces",) if kind == "detector" else NETWORK_OPTIONS)]
            if unused := config.keys() - {*keys, *(_MODULE_KEYS if config["name"] == "module" else ())}:
                raise unknown(f"option of {kind}={config['name']}:", min(unused), keys[1:])
            given = {key: config[key] for key in keys[1:] if config.get(key) not in (None, "main", "one")}
            if given and config["name"] in ("none", "pixels"):
                raise InputError(
                    f"{kind}={config['name']} reads no file, and has no options; leave out {kind}.{min(given)}"
                )
            for key, value in given.items():
                _check_option(f"{kind}.{key}", value)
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
        if self.trained_with is None:
            return self
        trained = Provenance.of(self.trained_with)
        photos = replace(self, detector={"name": "none"}) if trained.crops else self
        if self.embedder["name"] == "auto" and not self.embedder.get("path") and self.fallback != "none":
            if trained.kind not in ("sface", "pixels", "none"):
                origin = (
                    f"the embedder {trained.network!r}"
                    if trained.network
                    else "embeddings that do not say what made them"
                )
                remedy = _REMEDIES.get(
                    trained.kind, "give it embeddings of that kind, or name their network with embedder.path=FILE"
                )
                raise InputError(f"the model cannot embed photos by itself, as it was trained on {origin}; {remedy}")
            photos = replace(photos, embedder={**self.embedder, "name": trained.kind})
        if photos.embedder_name in ("none", "pixels"):
            return photos
        kept = {name: value for name, value in trained.feed.items() if name in NETWORK_OPTIONS} | {
            "views": trained.views
        }
        given = {name: value for name, value in photos.embedder.items() if value is not None}
        return replace(photos, embedder=kept | given)


def numbers_in(value: Any) -> tuple[float, ...]:
    """An option that is one number, several, or their text with commas between."""
    parts = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(map(float, parts))


def _check_option(name: str, value: Any) -> None:
    key = name.partition(".")[2]
    if key in _CHOICES and value not in _CHOICES[key]:
        raise unknown(name, value, _CHOICES[key])
    if key not in ("mean", "std", "size"):
        return
    try:
        numbers = numbers_in(value)
    except (TypeError, ValueError):
        numbers = ()
    if key == "size":
        if len(numbers) != 1 or not 16 <= numbers[0] <= 1024 or numbers[0] % 1:
            raise InputError(f"{name} is the side of the network's input, from 16 to 1,024 pixels, not {value!r}")
    elif len(numbers) not in (1, 3) or not all((1 if key == "std" else 0) <= each <= 256 for each in numbers):
        raise InputError(f"{name} is one number or three, on the scale of 0 to 255, such as 127.5; not {value!r}")
