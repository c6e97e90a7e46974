"""Opening a photo upright and in 8-bit RGB, whatever the camera or the scanner made of it."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError, first_line
from qfr_torch.base.files import is_file

Source = Path | bytes | Image.Image | np.ndarray

# Pillow knows many more, and reads some of them by running other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_BLANK_RANGE = 4
"""A picture whose values all lie within this many grey levels shows nothing."""


class AcquisitionError(Exception):
    """A failure to acquire one photo's face. The message is the reason, and the other photos go on."""


def open_photo(source: Source) -> Image.Image:
    """The photo as a viewer shows it, without any transparency. An array is (H, W), or (H, W, C) in RGB order."""
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    elif isinstance(source, Path) and not is_file(source):
        raise AcquisitionError("no such file")
    try:
        photo = _upright(source) if isinstance(source, Image.Image) else _decoded(source)
    except AcquisitionError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large() from error
    except UnidentifiedImageError as error:
        raise AcquisitionError("not an image that can be read; convert it to JPEG or PNG") from error
    except Exception as error:  # Pillow's decoders share no narrower type.
        raise AcquisitionError(f"unreadable: {first_line(error)}") from error
    if np.ptp(np.asarray(photo.resize((64, 64), Image.Resampling.NEAREST).convert("L"))) < _BLANK_RANGE:
        raise AcquisitionError("blank image")
    return photo


def _decoded(source: Path | bytes) -> Image.Image:
    Image.init()
    file = source if isinstance(source, Path) else BytesIO(source)
    formats = [name for name in _FORMATS if name in Image.OPEN]
    with Image.open(file, formats=formats) as image:
        try:
            return _upright(image)
        except OSError:
            if image.format not in ("JPEG", "MPO"):
                raise
            # Only the end marker is missing if the picture is the same whatever follows the data.
            data = source.read_bytes() if isinstance(source, Path) else source
            first, second = (
                _upright(Image.open(BytesIO(data + filler * 64 + b"\xff\xd9"))) for filler in (b"\0", b"Z")
            )
            if first.tobytes() != second.tobytes():
                raise
            return first


def _upright(image: Image.Image) -> Image.Image:
    if image.width * image.height > limits.IMAGE_PIXELS:
        raise _too_large()
    image.load()
    return _rgb(ImageOps.exif_transpose(image) if image.getexif().get(ExifTags.Base.Orientation, 1) != 1 else image)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if (
        array.ndim not in (2, 3)
        or array.shape[2:] not in ((), (1,), (3,), (4,))
        or array.dtype.kind not in "uif"
        or not array.size
    ):
        raise InputError(
            f"a photo as an array is H × W × 3 numbers in RGB order, not {array.dtype} of shape {array.shape}"
        )
    if array.dtype != np.uint8 and np.nanmin(array) < 0:
        raise InputError("a photo as an array has no negative values; give it as it was before it was normalised")
    array = array[:, :, 0] if array.shape[2:] == (1,) else array
    return Image.fromarray(array if array.dtype == np.uint8 else _bytes(array))


def _bytes(array: np.ndarray) -> np.ndarray:
    """Values of any depth in 8 bits. Sensors often fill only the low 10 or 12 of 16."""
    values = np.nan_to_num(array.astype(np.float32)).clip(0, None)
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if values.max() < 2**bits), values.max())
    return (values * (255 / white)).round().clip(0, 255).astype(np.uint8)


def _too_large() -> AcquisitionError:
    return AcquisitionError(f"over the limit of {limits.IMAGE_PIXELS:,} pixels")


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(_bytes(np.asarray(image)))  # Pillow would clip these at 255.
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
