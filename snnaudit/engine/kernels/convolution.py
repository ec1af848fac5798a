"""A synapse's weights and the places of its inputs, as `dense.convolve` takes them."""

from collections.abc import Mapping
from math import prod

import numpy as np
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling.vectors import REGISTER, width
from snnaudit.engine.kernels import dense
from snnaudit.engine.kernels.geometry import Geometry, tile_width, tiled
from snnaudit.engine.kernels.memory import scratch

GROUPS = {8: 8, 16: 6, 24: 4} | ({32: 6} if REGISTER == 16 else {})
"""For each width of tile, how many pixels' sums fit in the registers."""
BLOCK_BYTES = 128 << 10
"""The inputs of a block of pixels should stay in the second-level cache."""


class Convolution:
    """Sums the rows that real inputs weigh, or that codes choose."""

    def __init__(
        self,
        geometry: Geometry,
        rows: ndarray,
        groups: Mapping[int, int],
        *,
        unit: float = 1,
        planar: bool = False,
    ) -> None:
        """`rows` is [choices, height, length, inputs in a pixel, outputs], in multiples of `unit`.

        A `planar` input has an image for each channel.
        """
        self._geometry, lanes = geometry, tile_width(len(geometry.weight), tuple(groups))
        by_channel, (down, along) = geometry.groups > 1, geometry.dilation
        depth = geometry.channels if by_channel else rows.shape[3]
        images, sides = geometry.images, (geometry.sides + 2 * geometry.padding).tolist()
        self._padded = (images * depth, *sides, 1) if planar else (images, *sides, depth)
        grid = np.arange(images * prod(sides)).reshape(images, *sides)
        offsets = grid[:, :1, :1] * depth + grid[0] * (1 if planar else depth)
        taps = offsets[0, ::down, ::along][: geometry.kernel[0], : geometry.kernel[1], None]
        places = (taps + np.arange(rows.shape[3]) * (prod(sides) if planar else 1)).flatten()
        # The few choices that are common then lie together, and each starts in another cache set.
        odd = [(0, 0), (0, 1 - len(places) % 2), (0, 0)]
        weights = tiled(np.pad(rows.reshape(len(rows), len(places), -1), odd), lanes)
        has_codes = len(rows) > 1
        self._factor = np.uint32(weights[0, 0].size) if has_codes else np.float32(1)
        self._purpose = "codes' offsets" if has_codes else "padded"
        together, pixels = groups[lanes], BLOCK_BYTES // (4 * max(depth, len(geometry.bias)))
        block = together * (1 if by_channel else max(pixels // together, 8))
        self._widths = (width(lanes), width(together))
        weighing = (weights, np.float32(unit), geometry.bias)
        self._plan = (geometry.windows(offsets), places, *weighing, block, by_channel or None)

    def __call__(self, x: ndarray) -> Tensor:
        """`x` is [images, rows, columns, values]: floats, bytes, or codes."""
        if x.shape != self._padded or x.dtype != np.float32:
            room = scratch(self._purpose, prod(self._padded), self._factor.dtype)
            dense.pad(x, self._factor, room.reshape(self._padded))
            x = room
        result, out = self._geometry.output()
        dense.convolve(*self._widths, x.ravel(), *self._plan, out)
        return result
