"""The published models and the libraries that run them, neither of which is needed until a photo is."""

import hashlib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from qfr_torch.base.errors import InputError
from qfr_torch.base.files import PathLike, existing


def optional(module: str) -> Any:
    """Imports one of the libraries in the ``photos`` extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'photos need {module}, which cannot be imported; run pip install ".[photos]" in a clone of qfr-torch'
        ) from error


def sha256(path: Path) -> str:
    """The digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class HubModel:
    """A file on the Hugging Face hub, with its checksum, the ``option`` that names a local copy, and a way without."""

    repository: str
    filename: str
    checksum: str
    option: str
    alternative: str

    def fetch(self, path: PathLike | None = None) -> Path:
        """The file at ``path``, or else the hub's, which is downloaded once and must match the checksum."""
        if path:
            return existing(path)
        hub = optional("huggingface_hub")
        address = f"https://huggingface.co/{self.repository}/resolve/main/{self.filename}"
        remedy = f"fetch {address} and name it with {self.option}=FILE, or {self.alternative}"
        cached = hub.try_to_load_from_cache(self.repository, self.filename)
        try:
            file = Path(cached if isinstance(cached, str) else hub.hf_hub_download(self.repository, self.filename))
        except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
            raise InputError(f"the hub did not deliver {self.filename} ({type(error).__name__}); {remedy}") from error
        if sha256(file) != self.checksum:
            raise InputError(f"{file} does not have the SHA-256 {self.checksum}; delete it, or {remedy}")
        return file


YUNET = HubModel(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "detector.path",
    "give aligned crops with detector=none",
)
SFACE = HubModel(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    "embedder.path",
    "do without a network by embedder=pixels",
)
