"""The graph leaves that run a cell: a firing layer, and one that the host reads."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from snnaudit.hardware.cell import EVENTS, Cell, FloatCell, Register, map_tensors
from snnaudit.hardware.chips.loihi2 import Loihi2Cell
from snnaudit.hardware.layout import Layout
from snnaudit.network.neuron import Neuron

BLOCK = 768
"""About how many neurons a kernel takes through all steps at a time."""


class ChipFiring(NamedTuple):
    """A `Firing` whose state is in the chip's units, then each image's count of EVENTS."""

    spikes: Tensor
    membrane: Tensor | None
    current: Tensor | None
    saturations: Tensor
    wraps: Tensor
    overflows: Tensor


class Replay(NamedTuple):
    """[steps, images, neurons] three times, and [events, images]."""

    spikes: Tensor
    membrane: Tensor | None
    current: Tensor | None
    counts: Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class ChipNeuron(Neuron):
    """A layer in a chip's arithmetic; `dynamics` remains the trained neuron.

    `x` is the sum of whole-number weights, or None where no synapse on the chip feeds the layer.
    `offset` is the rest of the trained neuron's input, which goes into the bias registers: a
    constant, one step's values, or every step's.
    """

    cell: Cell
    layout: Layout
    dtype: torch.dtype = torch.float32
    register: Register | None = None
    in_bytes: bool = False
    """Whether it gives counts of spikes, not multiplied by their size."""
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __call__(  # type: ignore[override]
        self, x: Tensor | None, v: Tensor | None = None, i: Tensor | None = None, *, offset: Tensor
    ) -> ChipFiring:
        guide = offset if x is None else x
        if (layout := self._known.get(key := (guide.shape, guide.stride()))) is None:
            layout = self._known[key] = self.layout.following(guide)
        sums = offset.new_zeros(1, 1, 1) if x is None else layout.rows(x)
        v, i = (None if state is None else layout.rows(state) for state in (v, i))
        rows = [sums, self._cycle(layout, offset), v, i]
        replay = self._form(rows)(layout, *rows)
        spikes = layout.restore(replay.spikes).to(torch.uint8 if self.in_bytes else self.dtype)
        size = self.dynamics.spike_size
        if not self.in_bytes and (isinstance(size, Tensor) or size != 1):
            spikes = spikes * size
        v, i = (None if state is None else layout.restore(state) for state in replay[1:3])
        saturations, wraps, overflows = replay.counts
        return ChipFiring(spikes, v, i, saturations, wraps, overflows)

    def _cycle(self, layout: Layout, offset: Tensor) -> Tensor:
        """A constant offset is the same tensor in every call, and is laid out once."""
        known, rows = self._known.get(layout, (None, None))
        if known is not offset:
            rows = layout.cycle(offset)
            if 0 in offset.stride() and not offset.requires_grad:
                self._known[layout] = offset, rows
        return rows

    def _form(self, rows: list[Tensor | None]) -> Callable[..., Replay]:
        given = [value for value in rows if value is not None]
        registers = self.cell.registers
        learning = torch.is_grad_enabled() and any(t.requires_grad for t in (*given, *registers))
        if learning or not registers or given[0].device.type != "cpu":
            return self.replay
        if not isinstance(self.cell, FloatCell):
            return self.replay_whole
        stateless = len(given) == 2 and not self.keeps_state
        in_float32 = {self.dtype, *(value.dtype for value in given)} == {torch.float32}
        return self.replay_float if stateless and in_float32 and self.register else self.replay

    def replay(
        self, layout: Layout, x: Tensor, offset: Tensor, v: Tensor | None, i: Tensor | None
    ) -> Replay:
        """The reference form, which carries gradients. `x` and `offset` may be cycles."""
        x, offset = (rows.repeat(1, 1, layout.neurons // rows.shape[2]) for rows in (x, offset))
        dtype = torch.promote_types(self.cell.dtype, self.dtype)
        cell = map_tensors(self.cell, lambda value: layout.rows(value.to(x.device, dtype))[0])
        x = x.to(dtype).expand(layout.steps, layout.images, -1)
        v, i = (None if state is None else state[0] for state in (v, i))
        counts = x.new_zeros(len(EVENTS), layout.images, dtype=torch.int64)
        spikes, membranes, currents = [], [], []
        for step in range(layout.steps):
            if step < len(offset):
                bias, clipped = cell.load(offset[step].to(dtype))
                counts[0] += clipped.sum(-1)
            fired, v, i, events = cell.step(x[step], bias, v, i)
            for name, happened in events.items():
                counts[EVENTS.index(name)] += happened.sum(-1)
            if self.register is not None:
                stored, saturated = self.register.store(v)
                # A late reset finds out from v that it is due, so v is kept until then.
                due = (fired > 0) & cell.resets_late
                v, saturated = torch.where(due, v, stored), saturated & ~due
                counts[0] += saturated.sum(-1)
            spikes.append(fired.to(self.dtype))
            if self.keeps_state:
                membranes.append(v)
                currents.append(torch.zeros_like(v) if i is None else i)
        states = (torch.stack(steps) if steps else None for steps in (membranes, currents))
        return Replay(torch.stack(spikes), next(states), next(states), counts)

    def replay_whole(
        self, layout: Layout, x: Tensor, offset: Tensor, v: Tensor | None, i: Tensor | None
    ) -> Replay:
        """The same numbers from the kernel for Loihi 2 and SpiNNaker."""
        from snnaudit.hardware import kernels

        room, inputs, spikes, counts = self._arrays(layout, x, offset, np.int32)
        states = np.empty((2, *spikes.shape)) if self.keeps_state else None
        fresh = np.zeros_like(room[:1])
        firsts = (fresh if state is None else state[0].int().numpy() for state in (v, i))
        scale, register = self.cell.offset_scale, self.register
        kernels.replay_whole(
            *((scale, None) if isinstance(self.cell, Loihi2Cell) else (None, scale)),
            register and (int(register.grain), int(min(register.top, 2**31))),
            room,
            *inputs,
            *firsts,
            spikes.numpy(),
            counts.numpy(),
            states,
        )
        v, i = (None, None) if states is None else torch.from_numpy(states)
        return Replay(spikes, v, i, counts)

    def replay_float(self, layout: Layout, x: Tensor, offset: Tensor, v: None, i: None) -> Replay:
        """The same numbers from the kernel for a plain float neuron with a narrow register."""
        from snnaudit.hardware import kernels

        assert isinstance(self.cell, FloatCell) and self.register
        room, inputs, spikes, counts = self._arrays(layout, x, offset, np.float32)
        kernels.replay_float(
            self.cell.offset_scale,
            self.register.grain,
            self.register.top,
            self.cell.dynamics.reset == "subtract",
            room,
            *inputs,
            spikes.numpy(),
            counts.numpy(),
        )
        return Replay(spikes, None, None, counts)

    def _arrays(
        self, layout: Layout, x: Tensor, offset: Tensor, dtype: type[np.number]
    ) -> tuple[np.ndarray, list[np.ndarray], Tensor, Tensor]:
        """A kernel's room and three inputs, and room for the spikes and the counts."""
        cycle, neurons = offset.shape[2], layout.neurons
        block = min(cycle * -(-BLOCK // cycle) if cycle <= 2 * BLOCK else BLOCK, neurons)

        def spread(rows: Tensor) -> np.ndarray:
            length, values = rows.shape[-1], rows.numpy(force=rows.requires_grad)
            repeats = (neurons if block % length else block) // length
            return np.tile(values, repeats) if repeats > 1 else values

        if (registers := self._known.get((layout, block))) is None:
            rows = [spread(layout.cycle(each)[0, 0]).astype(dtype) for each in self.cell.registers]
            registers = np.stack([np.resize(row, max(map(len, rows))) for row in rows])
            self._known[layout, block] = registers
        spikes = torch.from_numpy(np.empty((layout.steps, layout.images, neurons), np.uint8))
        counts = torch.from_numpy(np.zeros((len(EVENTS), layout.images), np.int64))
        return np.empty((3, block), dtype), [spread(x), spread(offset), registers], spikes, counts


@dataclass(frozen=True, eq=False)
class Readout:
    """A layer that neither fires nor remembers, whose state the host reads at every step.

    Returns the synaptic sum in the trained units, with the counts where a ChipFiring has them.
    """

    neuron: ChipNeuron
    scale: float
    lossless: bool = False
    """Whether the cell gives back every sum that can reach it, with nothing to count."""

    def __call__(self, x: Tensor) -> tuple[Tensor | None, ...]:
        if self.lossless:
            counts = x.new_zeros(len(EVENTS), self.neuron.layout.images, dtype=torch.int64)
        else:
            _, v, i, *counts = self.neuron(x, offset=x.new_zeros(()))  # type: ignore[assignment]
            assert v is not None and i is not None
            x = self.neuron.cell.read(v, i)
        return x.to(self.neuron.dtype) * (1 / self.scale), None, None, *counts
