"""A perturbation that takes a strength. Any file in this package may offer some, as `DIALS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Dial:
    change: Callable[..., Pixels]
    """From uint8 [n, H, W, 3] and a strength, to new pixels of that shape."""
    meaning: str
    low: float
    high: float
    example: float
    whole: bool = False
    seeded: bool = False
    """Whether `change` is random, and so also takes a seed for each image."""
    everyday: tuple[float, float] | None = None
    """For a change of colour or light, the strengths that `train --mitigate colour` draws from."""
