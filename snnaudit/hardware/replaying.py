"""A layer's registers as its kernel takes them, laid out once for all batches."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import named
from snnaudit.compiling.vectors import widest
from snnaudit.hardware import kernels
from snnaudit.hardware.cell import EVENTS, Cell, FloatCell, Register
from snnaudit.hardware.layout import Layout


class CompiledLayer:
    def __init__(self, cell: Cell, register: Register | None, layout: Layout) -> None:
        self._cell, self._shape = cell, (layout.steps, layout.images, layout.neurons)
        self._lanes, self._kernels = widest(layout.neurons), cell.kernels
        self._cycles = [layout.cycle(each)[0, 0].numpy(force=True) for each in cell.registers]
        self._without_bias = self._registers(np.zeros(1))
        self._constant: tuple[Tensor | None, ndarray, int] = (None, self._without_bias, 0)
        dtype = np.float32 if isinstance(cell, FloatCell) else np.float64
        narrow = register and np.array([register.grain, 1 / register.grain, register.top], dtype)
        self._constants = (cell.offset_scale, narrow)

    def __call__(
        self, x: Tensor | None, offset: Tensor, v: Tensor | None, i: Tensor | None, keeps: bool
    ) -> tuple[Tensor, Tensor | None, Tensor | None, list[Tensor]]:
        """The spikes as bytes, v and i if it `keeps` them, and a count for each event."""
        steps, images, neurons = self._shape
        is_constant = offset.shape[2] == offset.numel() < neurons
        registers, clipped = self._loaded(offset) if is_constant else (self._without_bias, 0)
        varying = self._whole(None if is_constant else offset)
        inputs = (*self._constants, registers, self._whole(x), varying)
        states = None
        if keeps or v is not None or i is not None:
            states = np.empty((2, 1 + steps, images, neurons))
            for rows, first in zip(states, (v, i), strict=True):
                rows[0] = 0 if first is None else first[0].numpy(force=True)
        spikes = np.empty(self._shape, np.uint8)
        for name in (names := self._kernels):
            counts = np.zeros((len(EVENTS), images), np.int64)
            if kernels.replay(self._lanes, named(name), *inputs, states, spikes, counts):
                break
            self._kernels = names[-1:]
        counts[EVENTS.index("saturations")] += clipped
        v, i = torch.from_numpy(states[:, 1:]) if keeps and states is not None else (None, None)
        return torch.from_numpy(spikes), v, i, list(map(torch.from_numpy, counts))

    def _loaded(self, offset: Tensor) -> tuple[ndarray, int]:
        """A constant offset, which is the same tensor in every call, and how many did not fit."""
        known, registers, clipped = self._constant
        if known is not offset:
            bias, misfits = self._cell.load(offset.detach().flatten().to(self._cell.dtype))
            registers = self._registers(bias.numpy())
            clipped = int(misfits.sum()) * (self._shape[2] // len(bias))
            self._constant = offset, registers, clipped
        return registers, clipped

    def _registers(self, bias: ndarray) -> ndarray:
        """A cell with three has the last one twice."""
        rows = [*self._cycles[:3], self._cycles[-1], bias]
        length = min(max(map(len, rows)) + self._lanes.itemsize, self._shape[2])
        dtype = np.float32 if isinstance(self._cell, FloatCell) else np.int32
        return np.stack([np.resize(row.astype(dtype), length) for row in rows])

    def _whole(self, rows: Tensor | None) -> ndarray:
        if rows is None:
            return np.empty((0, 1, self._shape[2]), np.float32)
        values, repeats = rows.numpy(force=rows.requires_grad), self._shape[2] // rows.shape[2]
        return np.tile(values, repeats) if repeats > 1 else np.ascontiguousarray(values)
