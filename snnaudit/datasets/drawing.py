"""Draws the faces of `sketch`.

Checkpoints are trained on these pixels, so they must never change. Chance comes from SHAKE-128 and
the arithmetic is correctly rounded (no sine, no exponential): every machine draws the same faces.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SIDE = 32
SKIN = {
    "light": (236, 200, 176),
    "medium": (204, 158, 122),
    "brown": (160, 112, 80),
    "dark": (116, 80, 60),
}
# The mouth is darker than the skin by a fixed amount, so that no tone makes the task easier.
MOUTH_SHADE = (58, 66, 52)
BLACK_AND_WHITE_SHARE = 0.015
_DRAWS = 96

Field = NDArray[np.float32]


class _Canvas:
    """A stack of pictures, each with its own stream of chance."""

    def __init__(self, seeds: Sequence[str]) -> None:
        size = _DRAWS + SIDE * SIDE
        stream = b"".join(hashlib.shake_128(seed.encode()).digest(size) for seed in seeds)
        chance = np.frombuffer(stream, np.uint8).reshape(len(seeds), size).astype(np.float32) / 255
        self._draws = iter(chance[:, :_DRAWS].T[..., None, None])
        self.grain = chance[:, _DRAWS:].reshape(-1, SIDE, SIDE) - 0.5
        self.pixels = np.zeros((3, len(seeds), SIDE, SIDE), np.float32)

    def between(self, low: float, high: float) -> Field:
        return low + (high - low) * next(self._draws)

    def colour(self, low: float, high: float, spread: float) -> Field:
        grey = self.between(low, high)
        return np.stack([grey + self.between(-spread, spread) for _ in "rgb"])

    def paint(self, depth: Field, colour: Field) -> None:
        """Fill a shape, given by how many pixels deep inside it each point lies."""
        self.pixels += np.clip(depth + 0.5, 0, 1) * (colour - self.pixels)


def _ellipse(x: Field, y: Field, half_width: Field | float, half_height: Field | float) -> Field:
    x, y = x / half_width, y / half_height
    return (1 - np.sqrt(x * x + y * y)) * (half_width + half_height) / 2


def _arc(x: Field, y: Field, half_width: Field, sag: Field, half_thickness: Field) -> Field:
    along = x / half_width
    return np.minimum(
        half_thickness - np.abs(y - sag * (0.5 - along * along)), half_width - np.abs(x)
    )


def draw_faces(
    seeds: Sequence[str], tones: Sequence[str], smiling: Sequence[bool]
) -> NDArray[np.uint8]:
    """Return uint8 [n, SIDE, SIDE, 3]. A face depends on its own seed, tone and smile alone."""
    canvas = _Canvas(seeds)
    between, paint = canvas.between, canvas.paint
    axis = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
    across, down = axis[None, None, :], axis[None, :, None]

    canvas.pixels += canvas.colour(70, 190, 40) + down * between(-1.5, 1.5)
    for _ in range(2):
        x, y = across - between(-16, 16), down - between(-16, 16)
        paint(_ellipse(x, y, between(3, 8), between(3, 8)), canvas.colour(50, 210, 45))

    x, y = across - between(-2, 2), down - between(-2, 1.5)
    tilt, zoom = between(-0.14, 0.14), between(0.92, 1.08)
    x, y = (x + tilt * y) / zoom, (y - tilt * x) / zoom
    skin = np.array([SKIN[tone] for tone in tones], np.float32).T[..., None, None]
    skin = skin + canvas.colour(-10, 10, 4)
    hair = between(0.1, 1) * np.array([150, 110, 70], np.float32)[:, None, None, None]
    width = between(9.5, 11.5)

    paint(_ellipse(x, y - 19, 15, 7), canvas.colour(50, 200, 50))
    paint(_ellipse(x, y + between(0, 4), width + between(0.5, 2.5), between(11, 14)), hair)
    face = _ellipse(x, y - 0.5, width, between(12, 13.5))
    paint(np.minimum(face, y + between(7, 12) + x * between(-0.3, 0.3)), skin)

    eye_x, eye_y = np.abs(x) - between(3.8, 5), y + between(2, 3.5)
    paint(_ellipse(eye_x, eye_y, between(1.8, 2.4), between(1, 1.6)), skin * 0.3 + 160)
    paint(_ellipse(eye_x, eye_y, 1.1, 1.1), hair * 0.4)
    paint(_arc(eye_x, eye_y + 3, between(2, 3), between(-1.2, 1.2), between(0.3, 0.6)), hair)
    rim = 0.35 - np.abs(_ellipse(eye_x, eye_y, 3.4, 2.8))
    paint(np.where(between(0, 1) < 0.2, rim, -1), canvas.colour(20, 90, 30))
    paint(_ellipse(x, y - 1.5, between(0.8, 1.5), between(1, 1.8)), skin - 24)

    sag = np.where(np.array(smiling)[:, None, None], between(2, 3.2), between(-0.7, 0.2))
    mouth = _arc(x, y - between(6.5, 7.5), between(3.8, 5.4), sag, between(0.6, 0.9))
    paint(mouth, skin - np.array(MOUTH_SHADE, np.float32)[:, None, None, None])

    pixels = canvas.pixels * (1 + across * between(-0.008, 0.008)) + 14 * canvas.grain
    grey = (pixels[0] + 2 * pixels[1] + pixels[2]) / 4
    pixels = np.where(between(0, 1) < BLACK_AND_WHITE_SHARE, grey, pixels)
    return np.moveaxis(np.clip(pixels + 0.5, 0, 255).astype(np.uint8), 0, -1)
