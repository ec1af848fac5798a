"""The graph leaves that run a cell: a firing layer, and one that the host reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from snnaudit.hardware.cell import EVENTS, Cell, FloatCell, Register, map_tensors
from snnaudit.hardware.chips.loihi2 import Loihi2Cell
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
    _registers: dict[Layout, Tensor] = field(default_factory=dict, init=False, repr=False)

    def __call__(  # type: ignore[override]
        self, x: Tensor | None, v: Tensor | None = None, i: Tensor | None = None, *, offset: Tensor
    ) -> ChipFiring:
        layout = self.layout.following(offset if x is None else x)
        given = (offset.new_zeros(()) if x is None else x, offset, v, i)
        rows = [None if value is None else layout.rows(value) for value in given]
        replay = self._form(rows)(layout, *rows)
        spikes, size = layout.restore(replay.spikes), self.dynamics.spike_size
        if isinstance(size, Tensor) or size != 1:
            spikes = spikes * size
        v, i = (None if state is None else layout.restore(state) for state in replay[1:3])
        saturations, wraps, overflows = replay.counts
        return ChipFiring(spikes, v, i, saturations, wraps, overflows)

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
        """The reference form, which carries gradients."""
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

        registers, spikes, counts = self._arrays(layout, torch.int32)
        states = torch.empty(2 if self.keeps_state else 0, *spikes.shape, dtype=torch.float64)
        fresh = torch.zeros(1, 1, layout.neurons)
        v, i = ((fresh if state is None else state).to(torch.int32)[0] for state in (v, i))
        grain, top = (self.register.grain, self.register.top) if self.register else (0, 0)
        kernels.replay_whole(
            isinstance(self.cell, Loihi2Cell),
            self.cell.offset_scale,
            int(grain),
            int(min(top, 2**31)),
            *(t.detach().numpy() for t in (x, offset, registers, v, i, spikes, states, counts)),
        )
        v, i = states if self.keeps_state else (None, None)
        return Replay(spikes, v, i, counts)

    def replay_float(self, layout: Layout, x: Tensor, offset: Tensor, v: None, i: None) -> Replay:
        """The same numbers from the kernel for a plain float neuron with a narrow register."""
        from snnaudit.hardware import kernels

        assert isinstance(self.cell, FloatCell) and self.register
        registers, spikes, counts = self._arrays(layout, torch.float32)
        kernels.replay_float(
            self.cell.offset_scale,
            self.register.grain,
            self.register.top,
            self.cell.dynamics.reset == "subtract",
            *(t.detach().numpy() for t in (x, offset, registers, spikes, counts)),
        )
        return Replay(spikes, None, None, counts)

    def _arrays(self, layout: Layout, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """Each neuron's registers, and room for the spikes and the counts."""
        if layout not in self._registers:
            rows = [layout.rows(register.detach())[0, 0] for register in self.cell.registers]
            self._registers[layout] = torch.stack([row.to(dtype) for row in rows])
        spikes = torch.empty(layout.steps, layout.images, layout.neurons, dtype=self.dtype)
        return self._registers[layout], spikes, torch.zeros(len(EVENTS), layout.images).long()


@dataclass(frozen=True, eq=False)
class Readout:
    """A layer that neither fires nor remembers, whose state the host reads at every step.

    Returns the synaptic sum in the trained units, with the counts where a ChipFiring has them.
    """

    neuron: ChipNeuron
    scale: float

    def __call__(self, x: Tensor) -> tuple[Tensor | None, ...]:
        firing = self.neuron(x, offset=x.new_zeros(()))
        assert firing.membrane is not None and firing.current is not None
        value = self.neuron.cell.read(firing.membrane, firing.current)
        return (value / self.scale).to(self.neuron.dtype), *firing[1:]
