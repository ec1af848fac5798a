"""The graph leaves that run a cell: a firing layer, and one that the host reads."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from snnaudit.hardware.cell import EVENTS, Cell, FloatCell, Register, map_tensors
from snnaudit.hardware.layout import Layout
from snnaudit.network.neuron import Neuron


class ChipFiring(NamedTuple):
    """A `Firing` whose state is in the chip's units, then each image's count of EVENTS."""

    spikes: Tensor
    membrane: Tensor | None
    current: Tensor | None
    saturations: Tensor
    wraps: Tensor
    overflows: Tensor


class Replay(NamedTuple):
    """[steps, images, neurons] three times, and each image's count for each event."""

    spikes: Tensor
    membrane: Tensor | None
    current: Tensor | None
    counts: list[Tensor]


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
        sums = None if x is None else layout.rows(x)
        v, i = (None if state is None else layout.rows(state) for state in (v, i))
        rows = [sums, self._cycle(layout, offset), v, i]
        replay = self._form(rows)(layout, *rows)
        spikes, dtype = layout.restore(replay.spikes), torch.uint8 if self.in_bytes else self.dtype
        spikes = spikes if spikes.dtype == dtype else spikes.to(dtype)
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
        learning = torch.is_grad_enabled() and any(
            t.requires_grad for t in (*given, *self.cell.registers)
        )
        if learning or not given[0].is_cpu or not self._has_kernel:
            return self.replay
        if not isinstance(self.cell, FloatCell):
            return self.replay_compiled
        stateless = all(state is None for state in rows[2:]) and not self.keeps_state
        in_float32 = {self.dtype, *(value.dtype for value in given)} == {torch.float32}
        return self.replay_compiled if stateless and in_float32 and self.register else self.replay

    @cached_property
    def _has_kernel(self) -> bool:
        return bool(self.cell.kernels)

    def replay(
        self, layout: Layout, x: Tensor | None, offset: Tensor, v: Tensor | None, i: Tensor | None
    ) -> Replay:
        """The reference form, which carries gradients. `x` and `offset` may be cycles."""
        x = offset.new_zeros(1, 1, 1) if x is None else x
        x, offset = (rows.repeat(1, 1, layout.neurons // rows.shape[2]) for rows in (x, offset))
        dtype = torch.promote_types(self.cell.dtype, self.dtype)
        cell = map_tensors(self.cell, lambda value: layout.rows(value.to(offset.device, dtype))[0])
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
        return Replay(torch.stack(spikes), next(states), next(states), list(counts))

    def replay_compiled(
        self, layout: Layout, x: Tensor | None, offset: Tensor, v: Tensor | None, i: Tensor | None
    ) -> Replay:
        """The same numbers from the cell's kernel."""
        if (layer := self._known.get(key := (layout, "kernel"))) is None:
            from snnaudit.hardware.replaying import CompiledLayer

            layer = self._known[key] = CompiledLayer(self.cell, self.register, layout)
        return Replay(*layer(x, offset, v, i, self.keeps_state))


@dataclass(frozen=True, eq=False)
class Readout:
    """A layer that neither fires nor remembers, whose state the host reads at every step.

    Returns sum / scale + bias, in the trained units, with the counts where a ChipFiring has them.
    """

    neuron: ChipNeuron
    scale: float
    lossless: bool = False
    """Whether the cell gives back every sum that can reach it, with nothing to count."""
    bias: Tensor | None = None

    def __call__(self, x: Tensor) -> tuple[Tensor | None, ...]:
        if self.lossless:
            counts = x.new_zeros(len(EVENTS), self.neuron.layout.images, dtype=torch.int64)
        else:
            _, v, i, *counts = self.neuron(x, offset=x.new_zeros(()))  # type: ignore[assignment]
            assert v is not None and i is not None
            x = self.neuron.cell.read(v, i)
        x = x.to(self.neuron.dtype) * (1 / self.scale)
        return x if self.bias is None else x + self.bias, None, None, *counts
