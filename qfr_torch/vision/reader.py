"""Photos as a web handler has them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from qfr_torch.base.errors import InputError, require_kind
from qfr_torch.base.files import PathLike
from qfr_torch.data.recipe import DETECTORS, EMBEDDERS, Photos
from qfr_torch.data.samples import Samples
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.precision import inference
from qfr_torch.vision.batches import Run, evenly, workers
from qfr_torch.vision.images import Source
from qfr_torch.vision.input_check import FEWEST_FACES, MOST_FACES
from qfr_torch.vision.pipeline import Pipeline

AnyPhoto = PathLike | bytes | IO[bytes] | Image.Image | np.ndarray | Tensor


class PhotoReader(nn.Module):
    """Turns photos into :class:`Samples`. It loads its models once, and threads may share it.

    Args:
        detector: YuNet's file; ``"yunet"`` for the hub's; or ``None`` for crops that are aligned already.
        embedder: An ONNX file, an ``nn.Module``, ``"sface"``, ``"pixels"`` or ``"none"``. By default SFace, or what
            ``like`` was trained with.
        like: A model whose options are to be repeated.
        faces: ``"main"``, or ``"all"`` for a row for each face.
        options: The network's ``channels``, ``mean``, ``std``, ``size`` and ``views``, as on the command line.
    """

    def __init__(
        self,
        detector: PathLike | None = "yunet",
        embedder: PathLike | nn.Module = "auto",
        *,
        like: Verifier | None = None,
        faces: str = "main",
        device: str | torch.device = "cpu",
        **options: Any,
    ) -> None:
        super().__init__()
        require_kind("like", like, Verifier, optional=True)
        finder = _config(detector or "none", DETECTORS) | {"faces": faces}
        network = (
            {"name": "module", "target": embedder} if isinstance(embedder, nn.Module) else _config(embedder, EMBEDDERS)
        )
        photos = Photos(finder, network | options, device=device)
        self._pipeline = Pipeline(photos if like is None else like.front_end.signature.for_photos(photos))
        if finder.get("path") and not self._pipeline.photos.crops:
            _ = self._pipeline.detector
        self._checked = self._used = False

    @inference
    def forward(self, photos: AnyPhoto | Iterable[AnyPhoto]) -> Samples:
        """A row for each photo: a path, bytes, an open file, a PIL image, or an (H, W, 3) RGB array.

        One that cannot be used keeps its row, with the reason in ``failures``. A path is named by its stem, and any
        other photo by its place.
        """
        several = isinstance(photos, Iterable) and not _is_one(photos)
        pipeline, sources = self._pipeline, [_source(each) for each in (photos if several else [photos])]  # type: ignore
        if not sources:
            raise InputError("there are no photos to read")
        names = [each.stem if isinstance(each, Path) else str(place) for place, each in enumerate(sources)]
        names = (
            names
            if len(set(names)) == len(names)
            else [str(each) if isinstance(each, Path) else name for each, name in zip(sources, names, strict=True)]
        )
        named = [pipeline.photo(*each) for each in zip(names, sources, strict=True)]
        if len(named) < FEWEST_FACES:
            self._used = True
            seen = pipeline.describe([pipeline.acquire(photo) for photo in named], pipeline.points_of(named))
        else:
            with workers() as pool:
                run = Run(pipeline, named, pool)
                if not self._checked:
                    # Samples that it has given out already would not go with those on another scale.
                    pipeline.check_scale(run.look_ahead(evenly(len(named), MOST_FACES)), may_change=not self._used)
                    self._checked = True
                seen = run.samples(range(len(named)))
        return pipeline.finish(Samples(names=names), seen)


def _config(choice: PathLike, names: tuple[str, ...]) -> dict[str, Any]:
    return {"name": choice} if choice in names else {"name": names[0], "path": choice}


def _is_one(photos: Any) -> bool:
    if isinstance(photos, np.ndarray | Tensor):
        return photos.ndim in (2, 3)
    return isinstance(photos, str | bytes | bytearray | memoryview) or hasattr(photos, "read")


def _source(photo: Any) -> Source:
    if isinstance(photo, str | os.PathLike):
        return Path(os.path.expanduser(photo))  # noqa: PTH111 (pathlib raises on a name such as "~draft.jpg")
    if isinstance(photo, Tensor):
        return photo.detach().cpu().numpy()
    if hasattr(photo, "read"):
        # An upload has often been read already, or only just written.
        if getattr(photo, "seekable", bool)():
            photo.seek(0)
        photo = photo.read()
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if not isinstance(photo, Image.Image | np.ndarray):
        raise InputError(
            f"a photo is a path, bytes, a binary file, a PIL image or an array, not {type(photo).__name__}"
        )
    return photo
