"""What every chip's neuron offers: one step of its arithmetic, in plain torch."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from snnaudit.hardware.rounding import rint, trunc, with_surrogate
from snnaudit.network import Dynamics, Node

EVENTS = ("saturations", "wraps", "overflows")
"""An overflow is a synaptic sum beyond its declared width, which the simulator lets through."""


class Update(NamedTuple):
    spikes: Tensor
    v: Tensor
    i: Tensor | None
    events: dict[str, Tensor]
    """For those of EVENTS that can happen, where they did."""


@dataclass(frozen=True, eq=False)
class Cell:
    """The registers of a layer of neurons. Each tensor broadcasts against one image's neurons."""

    offset_scale: float
    """Turns a bias, or a value from the host, into the chip's units."""

    dtype: ClassVar[torch.dtype] = torch.float64
    """A type that holds the state exactly."""

    def load(self, offset: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bias register's value for `offset`, and where it did not fit."""
        raise NotImplementedError

    def step(self, x: Tensor, bias: Tensor, v: Tensor | None, i: Tensor | None) -> Update:
        """Advance by one step, given the synaptic sum `x`. A state of None is fresh."""
        raise NotImplementedError

    @property
    def threshold(self) -> Tensor:
        """In the units of v."""
        raise NotImplementedError

    @property
    def registers(self) -> tuple[Tensor, ...]:
        """In the order in which the cell's kernels take them; none if it has no kernel."""
        raise NotImplementedError

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names of its compiled steps: a calm one first, if its registers allow that."""
        return ()

    @property
    def resets_late(self) -> bool:
        return False

    def read(self, v: Tensor, i: Tensor) -> Tensor:
        """The synaptic sum that a cell without memory or bias holds."""
        return v

    def holds(self, largest_sum: float) -> bool:
        """Whether `read` is sure to give back any sum up to this size, with no event."""
        return False


@dataclass(frozen=True, eq=False)
class FloatCell(Cell):
    """A chip whose neuron is one of the trained kinds, in the units of its weights."""

    dynamics: Dynamics
    whole_bias: bool = False

    dtype: ClassVar[torch.dtype] = torch.float32

    def load(self, offset: Tensor) -> tuple[Tensor, Tensor]:
        return self.bias(offset), torch.zeros_like(offset, dtype=torch.bool)

    def bias(self, offset: Tensor) -> Tensor:
        bias = offset * self.offset_scale
        return rint(bias) if self.whole_bias else bias

    def step(self, x: Tensor, bias: Tensor, v: Tensor | None, i: Tensor | None) -> Update:
        def fire(v: Tensor) -> Tensor:
            return with_surrogate(self.dynamics.count_spikes(v), v, self.dynamics.threshold)

        x = x + bias
        v = torch.zeros_like(x) + self.dynamics.initial if v is None else v
        return Update(*replace(self.dynamics, spike_size=1.0).step(x, v, i, fire), {})

    @property
    def threshold(self) -> Tensor:
        return torch.as_tensor(self.dynamics.threshold)

    @property
    def resets_late(self) -> bool:
        return self.dynamics.reset_timing != "now" and not self.dynamics.resets_early

    @property
    def registers(self) -> tuple[Tensor, ...]:
        d = self.dynamics
        is_plain = d.fires in (">", ">=") and d.reset != "none" and d.reset_timing == "now"
        extras = d.current_decay is not None or d.floor is not None or self.whole_bias
        if not is_plain or extras or torch.as_tensor(d.initial).any():
            return ()
        decay, drift, threshold = (
            torch.as_tensor(c).float() for c in (d.decay, d.drift, d.threshold)
        )
        above = threshold.detach().nextafter(torch.tensor(torch.inf))
        drop = threshold if d.reset == "subtract" else torch.tensor(torch.inf)
        return decay, drift, drop, above if d.fires == ">" else threshold

    @property
    def kernels(self) -> tuple[str, ...]:
        return ("float",) if self.registers else ()


@dataclass(frozen=True)
class Register:
    """A narrow store for v between steps: multiples of `grain`, up to `top` either way."""

    grain: float
    top: float

    @classmethod
    def of(cls, cell: Cell, bits: int) -> "Register":
        """Half of the bits lie below the threshold, so both range and precision grow."""
        threshold = cell.threshold.detach().abs().max().clamp(min=1e-6)
        grain = 2.0 ** (round(float(threshold.log2())) - bits // 2)
        if not isinstance(cell, FloatCell):
            grain = max(grain, 1.0)
        return cls(grain, grain * (2 ** (bits - 1) - 1))

    def store(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """Return what is kept, and where it saturated."""
        v = trunc(v / self.grain) * self.grain
        return v.clamp(-self.top, self.top), v.abs() > self.top


def map_tensors(record: Any, change: Callable[[Tensor], Tensor | float]) -> Any:
    """A copy of a dataclass with `change` applied to its tensors, nested ones included."""
    if isinstance(record, Tensor):
        return change(record)
    if not is_dataclass(record) or isinstance(record, type):
        return record
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return replace(record, **{name: map_tensors(value, change) for name, value in values.items()})


def in_dtype(record: Any, node: Node) -> Any:
    """A copy whose tensors suit the node: of its type, or plain numbers where they can be."""
    return map_tensors(
        record, lambda t: t.to(node.dtype) if t.ndim or t.requires_grad else float(t)
    )
