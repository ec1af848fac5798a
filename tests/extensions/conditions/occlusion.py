"""An example condition: the lower part of the picture is covered."""

from snnaudit.conditions.dial import Dial, Pixels


def cover(pixels: Pixels, share: float) -> Pixels:
    covered = pixels.copy()
    covered[:, round((1 - share) * pixels.shape[1]) :] = 0
    return covered


DIALS = {"cover": Dial(cover, "the share of the height", low=0, high=1, example=0.4)}
