"""A file's bytes to the 8-bit RGB picture that a model is shown."""

import io

import numpy as np
from PIL import Image, ImageOps

from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_PIXELS
from snnaudit.schema.card import Geometry

# Named, because some of Pillow's other formats start outside programs.
FORMATS = ("JPEG", "PPM", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")


def decode(content: bytes, name: str) -> Image.Image | None:
    """Return the upright RGB image, or None if the bytes are not a whole image."""
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        _check_size(image.width, image.height, name)
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _oversized(name) from error
    except (SnnauditError, MemoryError):
        raise
    except Exception:  # Pillow's decoders raise errors of many kinds on damaged files.
        return None


def resize(image: Image.Image, geometry: Geometry, name: str) -> Image.Image:
    height, width = geometry.height_width
    method = Image.Resampling[geometry.resize.upper()]
    if geometry.shorter_side is None:
        return image.resize((width, height), method)
    # Sides and offsets are rounded as torchvision's Resize and CenterCrop round them.
    wide, high = (geometry.shorter_side * side // min(image.size) for side in image.size)
    _check_size(wide, high, name)
    left, top = round((wide - width) / 2), round((high - height) / 2)
    return image.resize((wide, high), method).crop((left, top, left + width, top + height))


def _to_rgb(image: Image.Image) -> Image.Image | None:
    if image.mode == "RGB":
        return image
    if image.mode == "F":  # Floating-point pixels have no agreed white.
        return None
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255, not scale it.
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 0xFFFF:
            return None
        image = Image.fromarray((values >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image.convert("RGB")


def _check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise _oversized(name)


def _oversized(name: str) -> SnnauditError:
    return SnnauditError(
        f"{name}: over {MAX_PIXELS // 10**6} megapixels, the limit for an image. "
        "Shrink it or remove it."
    )
