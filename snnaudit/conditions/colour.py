"""Changes of colour and light, on uint8 [n, H, W, 3]."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from snnaudit.conditions.dial import Dial, Pixels

NEUTRAL_KELVIN = 6504
XYZ_TO_LINEAR_RGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)


def to_bytes(values: NDArray[np.floating]) -> Pixels:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def grayscale(pixels: Pixels) -> Pixels:
    return np.repeat(_luma(pixels), 3, axis=-1)


def hue(pixels: Pixels, degrees: float) -> Pixels:
    """Turn the HSV hue, without rounding it to the 256 steps of an 8-bit HSV image."""
    red, green, blue = np.moveaxis(pixels, -1, 0).astype(np.float32, order="C")
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    # The hue in sixths of a turn, times the chroma: no division, so grey needs no special case.
    angle = np.where(
        value == red,
        green - blue,
        np.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    angle += np.float32(degrees % 360 / 60) * chroma
    turned = np.empty_like(pixels)
    for channel, centre in enumerate((0, 2, 4)):
        distance = np.abs(angle - centre * chroma)
        distance = np.minimum(distance, np.abs(distance - 6 * chroma))
        distance = np.minimum(distance, 6 * chroma - distance)
        turned[..., channel] = np.rint(value - np.minimum(np.maximum(distance - chroma, 0), chroma))
    return turned


def saturation(pixels: Pixels, factor: float) -> Pixels:
    return _blend(_luma(pixels), pixels, factor)


def contrast(pixels: Pixels, factor: float) -> Pixels:
    return _blend(np.floor(_luma(pixels).mean((1, 2), keepdims=True) + 0.5), pixels, factor)


def low_light(pixels: Pixels, stops: float) -> Pixels:
    return _expose(pixels, np.full(3, 2.0**-stops))


def temperature(pixels: Pixels, kelvin: float) -> Pixels:
    """Light the scene with a black body while the camera stays balanced for daylight."""
    return _expose(pixels, black_body(kelvin) / black_body(NEUTRAL_KELVIN))


def black_body(kelvin: float) -> NDArray[np.float64]:
    """Linear sRGB at unit luminance, from Krystek's (1985) fit to the Planckian locus."""
    t = kelvin
    u = (0.860117757 + 1.54118254e-4 * t + 1.28641212e-7 * t**2) / (
        1 + 8.42420235e-4 * t + 7.08145163e-7 * t**2
    )
    v = (0.317398726 + 4.22806245e-5 * t + 4.20481691e-8 * t**2) / (
        1 - 2.89741816e-5 * t + 1.61456053e-7 * t**2
    )
    return XYZ_TO_LINEAR_RGB @ np.array([1.5 * u / v, 1, (2 - 0.5 * u) / v - 5])


def _luma(pixels: Pixels) -> Pixels:
    strip = Image.fromarray(pixels.reshape(-1, pixels.shape[2], 3))
    return np.asarray(strip.convert("L")).reshape(*pixels.shape[:3], 1)


def _blend(grey: NDArray, pixels: Pixels, factor: float) -> Pixels:
    grey = grey.astype(np.float32)
    return to_bytes(grey + np.float32(factor) * (pixels - grey))


def _expose(pixels: Pixels, gains: NDArray[np.float64]) -> Pixels:
    """Scale each channel in linear light, through the sRGB curve and back."""
    level = np.arange(256) / 255
    light = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    light = np.outer(gains, light)
    level = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    tables = to_bytes(255 * level)
    return np.stack([tables[channel].take(pixels[..., channel]) for channel in range(3)], axis=-1)


DIALS = {
    "hue": Dial(hue, "a turn in degrees", -180, 180, 15, everyday=(-30, 30)),
    "saturation": Dial(saturation, "a factor", 0, 4, 0.5, everyday=(0.3, 1.7)),
    "temperature": Dial(
        temperature, "the light's kelvins", 2000, 15000, 3000, everyday=(3500, 11000)
    ),
    "low-light": Dial(low_light, "the stops of light lost", 0, 8, 2, everyday=(0, 2)),
    "contrast": Dial(contrast, "a factor", 0, 4, 0.5, everyday=(0.6, 1.4)),
}
