"""Opening a photo upright and in 8-bit RGB, whatever the camera or the scanner made of it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qfr_torch.base import limits
from qfr_torch.base.errors import first_line
from qfr_torch.base.files import is_file

# Pillow knows many more, and reads some of them by running other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_BLANK_RANGE = 4
"""A picture whose values all lie within this many grey levels shows nothing."""


class AcquisitionError(Exception):
    """A failure to acquire one photo's face. The message is the reason, and the other photos go on."""


def open_photo(path: Path) -> Image.Image:
    """The photo as a viewer shows it, without any transparency."""
    too_large = AcquisitionError(f"over the limit of {limits.IMAGE_PIXELS:,} pixels")
    if not is_file(path):
        raise AcquisitionError("no such file")
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            ImageOps.exif_transpose(image, in_place=True)
            photo = _rgb(image)
    except AcquisitionError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise AcquisitionError("not an image that can be read; convert it to JPEG or PNG") from error
    except Exception as error:  # Pillow's decoders share no narrower type.
        raise AcquisitionError(f"unreadable: {first_line(error)}") from error
    if np.ptp(np.asarray(photo.resize((64, 64), Image.Resampling.NEAREST).convert("L"))) < _BLANK_RANGE:
        raise AcquisitionError("blank image")
    return photo


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow would clip these at 255. Sensors often fill only the low 10 or 12 of 16 bits.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0, None)
        white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if values.max() < 2**bits), values.max())
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")
