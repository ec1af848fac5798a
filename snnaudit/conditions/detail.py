"""Losses of detail, on uint8 [n, H, W, 3]."""

import io
from collections.abc import Callable, Iterable

import numpy as np
from PIL import Image, ImageFilter

from snnaudit.conditions.colour import to_bytes
from snnaudit.conditions.dial import Dial, Pixels


def blur(pixels: Pixels, sigma: float) -> Pixels:
    return _each(pixels, lambda image: image.filter(ImageFilter.GaussianBlur(sigma)))


def low_resolution(pixels: Pixels, factor: float) -> Pixels:
    def coarsen(image: Image.Image) -> Image.Image:
        width, height = (max(1, round(side / factor)) for side in image.size)
        small = image.resize((width, height), Image.Resampling.BILINEAR)
        return small.resize(image.size, Image.Resampling.BILINEAR)

    return _each(pixels, coarsen)


def jpeg(pixels: Pixels, quality: float) -> Pixels:
    def compress(image: Image.Image) -> Image.Image:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=int(quality))
        return Image.open(file, formats=["JPEG"])

    return _each(pixels, compress)


def noise(pixels: Pixels, sigma: float, seeds: Iterable[int]) -> Pixels:
    noisy = np.empty_like(pixels)
    for at, (image, seed) in enumerate(zip(pixels, seeds, strict=True)):
        draws = np.random.default_rng(int(seed)).standard_normal(image.shape, np.float32)
        noisy[at] = to_bytes(image + np.float32(sigma) * draws)
    return noisy


def _each(pixels: Pixels, change: Callable[[Image.Image], Image.Image]) -> Pixels:
    changed = np.empty_like(pixels)
    for at, image in enumerate(pixels):
        changed[at] = np.asarray(change(Image.fromarray(image)))
    return changed


DIALS = {
    "low-resolution": Dial(low_resolution, "a factor to shrink by", 1, 64, 2),
    "blur": Dial(blur, "a standard deviation in pixels", 0, 32, 1.5),
    "noise": Dial(noise, "a standard deviation in 8-bit levels", 0, 255, 10, seeded=True),
    "jpeg": Dial(jpeg, "a whole-number quality", 1, 100, 30, whole=True),
}
