"""A layer's registers as its kernel takes them, laid out once for all batches."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.hardware import kernels
from snnaudit.hardware.cell import EVENTS, Cell, FloatCell, Register
from snnaudit.hardware.chips.loihi2 import Loihi2Cell
from snnaudit.hardware.layout import Layout

BLOCK = 1024
"""About how many neurons a kernel takes through all steps at a time."""


class CompiledLayer:
    """For offsets that repeat after `cycle` neurons."""

    def __init__(self, cell: Cell, register: Register | None, layout: Layout, cycle: int) -> None:
        self._shape = (layout.steps, layout.images, layout.neurons)
        block = cycle * -(-BLOCK // cycle) if cycle <= 2 * BLOCK else BLOCK
        self._block, self._is_float = min(block, layout.neurons), isinstance(cell, FloatCell)
        dtype = np.float32 if self._is_float else np.int32
        rows = [self._spread(layout.cycle(each)[0, 0]).astype(dtype) for each in cell.registers]
        self._registers = np.stack([np.resize(row, max(map(len, rows))) for row in rows])
        self._fresh = np.zeros((1, self._block), dtype)
        self._no_sums = np.zeros((1, 1, self._block), np.float32)
        self._last: tuple[Tensor | None, ndarray] = (None, self._no_sums)
        self._constants: tuple[object, ...]
        if isinstance(cell, FloatCell):
            assert register is not None
            subtracts = cell.dynamics.reset == "subtract"
            self._constants = (cell.offset_scale, register.grain, register.top, subtracts)
        else:
            scale = cell.offset_scale
            scales = (scale, None) if isinstance(cell, Loihi2Cell) else (None, scale)
            narrow = register and (int(register.grain), int(min(register.top, 2**31)))
            self._constants = (*scales, narrow)

    def __call__(
        self, x: Tensor | None, offset: Tensor, v: Tensor | None, i: Tensor | None, states: bool
    ) -> tuple[Tensor, Tensor | None, Tensor | None, list[Tensor]]:
        """The spikes as bytes, v and i if `states` asks for them, and a count for each event."""
        sums = self._no_sums if x is None else self._spread(x)
        room = np.empty((4, self._block), self._registers.dtype)
        given = (*self._constants, room, sums, self._offset(offset), self._registers)
        spikes = np.empty(self._shape, np.uint8)
        counts = np.zeros((len(EVENTS), self._shape[1]), np.int64)
        kept = np.empty((2, *self._shape)) if states else None
        if self._is_float:
            kernels.replay_float(*given, spikes, counts)
        else:
            firsts = (self._fresh if state is None else state[0].int().numpy() for state in (v, i))
            kernels.replay_whole(*given, *firsts, spikes, counts, kept)
        v, i = (None, None) if kept is None else torch.from_numpy(kept)
        return torch.from_numpy(spikes), v, i, list(map(torch.from_numpy, counts))

    def _offset(self, offset: Tensor) -> ndarray:
        """A constant cycle is the same tensor in every call."""
        known, values = self._last
        if known is not offset:
            values = self._spread(offset)
            if values.size > offset.numel():
                self._last = offset, values
        return values

    def _spread(self, rows: Tensor) -> ndarray:
        """A cycle, repeated to the length of a block, or of the layer if it does not fit one."""
        length, values = rows.shape[-1], rows.numpy(force=rows.requires_grad)
        repeats = (self._shape[2] if self._block % length else self._block) // length
        return np.tile(values, repeats) if repeats > 1 else values
