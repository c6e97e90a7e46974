"""What makes a page self-contained: its template, and pictures as data."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image, ImageOps

from qfr_torch.base.files import atomic
from qfr_torch.vision.images import AcquisitionError, open_photo

_MARGIN = 0.2
"""Around a face's box, as a share of its size."""


def write_page(page: Path, template: str, **values: Any) -> None:
    """Fills in a ``template`` of this folder, in which all ``values`` stay text."""
    environment = Environment(
        loader=PackageLoader("qfr_torch.report", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    with atomic(page) as draft:
        draft.write_text(environment.get_template(template).render(**values), "utf-8")


def thumbnail(path: str, side: int, box: np.ndarray | None = None) -> str | None:
    """A small copy of a photo, or of the face in its ``box``, as a URL; ``None`` if the photo cannot be opened."""
    try:
        photo = open_photo(Path(path))
    except AcquisitionError:
        return None
    if box is not None and np.isfinite(box).all():
        centre, reach = box[:2] + box[2:] / 2, box[2:].max() * (0.5 + _MARGIN)
        photo = photo.crop(tuple(np.concatenate([centre - reach, centre + reach]).tolist()))
    return data_url(encoded(ImageOps.contain(photo, (side, side)), "jpeg"), "jpeg")


def encoded(image: Image.Image, kind: str) -> bytes:
    """``image`` as a file of this ``kind``."""
    buffer = BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def data_url(content: bytes, kind: str) -> str:
    """An image file as a URL that holds it."""
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
