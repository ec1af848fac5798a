"""Losses of detail, on uint8 [n, H, W, 3]."""

import io
from collections.abc import Callable, Iterable

import numpy as np
from PIL import Image, ImageFilter

from snnaudit.conditions.colour import Pixels, to_bytes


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
