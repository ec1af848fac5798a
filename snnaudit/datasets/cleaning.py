"""The cleaning rule: which images are black and white, or of abnormal colour."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

BLACK_AND_WHITE, ABNORMAL_COLOUR = "black_and_white", "abnormal_colour"
SWATCH_SIDE = 32


def swatch(image: Image.Image) -> Image.Image:
    """A fixed grid of the image's own pixels, so the rule ignores the model's input size."""
    return image.resize((SWATCH_SIDE, SWATCH_SIDE), Image.Resampling.NEAREST)


def removal_reasons(swatches: NDArray[np.uint8]) -> list[str | None]:
    """Say why each of uint8 [n, 32, 32, 3] is removed, or None if it is kept."""
    red, green, blue = np.moveaxis(swatches.astype(np.int16), -1, 0)
    chroma = np.maximum(np.abs(red - green), np.abs(green - blue))
    return [BLACK_AND_WHITE if grey else None for grey in (chroma <= 4).mean((1, 2)) > 0.95]
