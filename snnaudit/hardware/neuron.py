"""The graph leaves that run a cell: a firing layer, and one that the host reads."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from snnaudit.hardware.cell import EVENTS, Cell, Register, map_tensors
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
        kernel = self.cell.kernel_arguments()
        learning = torch.is_grad_enabled() and any(
            value is not None and value.requires_grad
            for value in (*rows, *(kernel[1] if kernel else ()))
        )
        fast = kernel is not None and not learning and offset.device.type == "cpu"
        replay = (self.replay_fast if fast else self.replay)(layout, *rows)  # type: ignore[arg-type]
        spikes, v, i = (None if value is None else layout.restore(value) for value in replay[:3])
        size = self.dynamics.spike_size
        if isinstance(size, Tensor) or size != 1:
            spikes = spikes * size  # type: ignore[operator]
        return ChipFiring(spikes, v, i, *replay.counts)  # type: ignore[arg-type]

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
                v, saturated = self.register.store(v)
                counts[0] += saturated.sum(-1)
            spikes.append(fired.to(self.dtype))
            if self.keeps_state:
                membranes.append(v)
                currents.append(torch.zeros_like(v) if i is None else i)
        states = (torch.stack(steps) if steps else None for steps in (membranes, currents))
        return Replay(torch.stack(spikes), next(states), next(states), counts)

    def replay_fast(
        self, layout: Layout, x: Tensor, offset: Tensor, v: Tensor | None, i: Tensor | None
    ) -> Replay:
        """The same numbers from a compiled kernel."""
        from snnaudit.hardware import kernels

        chip, registers = self.cell.kernel_arguments() or (0, ())
        if layout not in self._registers:
            rows = [layout.rows(register.detach())[0, 0] for register in registers]
            self._registers[layout] = torch.stack(rows).to(torch.int32)
        shape = (layout.steps, layout.images, layout.neurons)
        spikes = torch.empty(shape, dtype=self.dtype)
        states = torch.empty(2 if self.keeps_state else 0, *shape, dtype=torch.float64)
        counts = torch.zeros(len(EVENTS), layout.images, dtype=torch.int64)
        fresh = torch.zeros(1, 1, layout.neurons)
        v, i = ((fresh if state is None else state).to(torch.int32)[0] for state in (v, i))
        arrays = (x, offset, self._registers[layout], v, i, spikes, states, counts)
        grain, top = (self.register.grain, self.register.top) if self.register else (0, 0)
        kernels.replay(
            chip,
            self.cell.offset_scale,
            int(grain),
            int(min(top, 2**31)),
            *(array.detach().numpy() for array in arrays),
        )
        return Replay(spikes, *(states if self.keeps_state else (None, None)), counts)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class Readout:
    """A layer that neither fires nor remembers, whose state the host reads at every step.

    Returns the synaptic sum in the trained units, with the counts where a ChipFiring has them.
    """

    neuron: ChipNeuron
    scale: float

    def __call__(self, x: Tensor) -> tuple[Tensor | None, ...]:
        firing = self.neuron(x, offset=x.new_zeros(()))
        value = self.neuron.cell.read(firing.membrane, firing.current)  # type: ignore[arg-type]
        return (value / self.scale).to(self.neuron.dtype), *firing[1:]
