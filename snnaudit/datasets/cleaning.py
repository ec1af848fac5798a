"""The cleaning rule: which images are black and white, or of abnormal colour.

It judges shares of pixels, never an average: a dark face before a blue sky averages to purple.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

BLACK_AND_WHITE, ABNORMAL_COLOUR = "black_and_white", "abnormal_colour"
SWATCH_SIDE = 32
CENTRE = np.s_[:, 8:26, 8:24]

GREY_SHARE = 0.95
GREY_SATURATION, GREY_NOISE = 0.1, 4
"""A pixel is judged against its own brightness, so that a dark or backlit face is not grey."""
SKIN_SHARE = 0.1
SKIN_SATURATION = 0.85


def swatch(image: Image.Image) -> Image.Image:
    """A fixed grid of the image's own pixels, so the rule ignores the model's input size."""
    return image.resize((SWATCH_SIDE, SWATCH_SIDE), Image.Resampling.NEAREST)


def removal_reasons(swatches: NDArray[np.uint8]) -> list[str | None]:
    """Say why each of uint8 [n, 32, 32, 3] is removed, or None if it is kept."""
    red, green, blue = np.moveaxis(swatches, -1, 0).astype(np.int16, order="C")
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    colourless = chroma <= GREY_SATURATION * value + GREY_NOISE
    # An HSV hue between -30 and 45 degrees.
    warm = (red == value) & (-chroma < 2 * (green - blue)) & (4 * (green - blue) < 3 * chroma)
    skin = warm & (chroma <= SKIN_SATURATION * value)
    grey = colourless.mean((1, 2)) >= GREY_SHARE
    abnormal = skin[CENTRE].mean((1, 2)) < SKIN_SHARE
    return [
        BLACK_AND_WHITE if is_grey else ABNORMAL_COLOUR if is_abnormal else None
        for is_grey, is_abnormal in zip(grey, abnormal, strict=True)
    ]
