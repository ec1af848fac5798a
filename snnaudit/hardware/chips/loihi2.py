"""Intel's Loihi 2, as Lava's bit-accurate CPU model computes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from snnaudit.hardware.cell import Cell, Update
from snnaudit.hardware.chips.chip import (
    HEADROOM,
    Chip,
    Demand,
    Mapped,
    Projection,
    exact,
    largest,
    one_spike,
    span,
    widest_scale,
)
from snnaudit.hardware.rounding import rint, trunc, with_surrogate
from snnaudit.network.neuron import Dynamics

MAX_WEIGHT = 254
MAX_EXPONENT = 7
MAX_SHIFT = 8
MAX_MANTISSA = 4095
MAX_VTH = 2**17 - 1

_UNEVEN = "needs its own decay or threshold, where Lava declares one for a layer"


@dataclass(frozen=True, eq=False)
class Loihi2Cell(Cell):
    """With the synaptic sum a:

    u ← trunc(u·(4095 − du)/4096) + 64·a              wraps once at 24 bits
    v ← trunc(v·(4096 − dv)/4096) + u + mant·2^exp    saturates at 24 bits
    v > 64·vth: spike, and v ← 0
    """

    du: Tensor
    dv: Tensor
    vth: Tensor

    def load(self, offset: Tensor) -> tuple[Tensor, Tensor]:
        wanted = offset * self.offset_scale
        unit = 2.0 ** exponent(wanted.detach(), MAX_MANTISSA)
        mantissa = rint(wanted / unit)
        kept = mantissa.clamp(-MAX_MANTISSA - 1, MAX_MANTISSA)
        return kept * unit, kept != mantissa

    def step(self, x: Tensor, bias: Tensor, v: Tensor | None, i: Tensor | None) -> Update:
        u = 64 * x + (0 if i is None else trunc(i * (4095 - self.du) / 4096))
        turns = (u > 2**23).to(u.dtype) - (u <= -(2**23)).to(u.dtype)
        u = u - turns * 2**24
        wanted = u + bias + (0 if v is None else trunc(v * (4096 - self.dv) / 4096))
        v = wanted.clamp(1 - 2**23, 2**23 - 1)
        fired = v > self.threshold
        events = {"saturations": v != wanted, "wraps": turns != 0, "overflows": x.abs() >= 2**15}
        return Update(with_surrogate(fired, v, self.threshold), v * ~fired, u, events)

    @property
    def threshold(self) -> Tensor:
        return 64 * self.vth

    @property
    def registers(self) -> tuple[Tensor, ...]:
        return 4095 - self.du, 4096 - self.dv, self.threshold

    @property
    def kernels(self) -> tuple[str, ...]:
        return ("calm_loihi2", "loihi2") if (self.du == 4095).all() else ("loihi2",)

    def read(self, v: Tensor, i: Tensor) -> Tensor:
        # The fastest leak leaves v/4096 behind, whereas u can forget everything.
        return i / 64

    def holds(self, largest_sum: float) -> bool:
        return largest_sum < 2**15 and bool((self.du == 4095).all() & (self.dv == 4095).all())


def exponent(value: Tensor, top: int) -> Tensor:
    """The smallest e in 0…7 with |value| ≤ top·2^e, or 7."""
    limits = top * 2.0 ** torch.arange(MAX_EXPONENT, device=value.device)
    return torch.bucketize(value.abs().contiguous(), limits.to(value.dtype)).to(value.dtype)


def weight_bounds(projections: Sequence[Projection], top: int) -> list[tuple[float, float]]:
    """A shortcut has an exponent of its own, so it costs the trained weights no precision."""
    reach = 1 if all(p.shortcut for p in projections) else 2**MAX_EXPONENT
    return [(top * (reach if p.shortcut else 1), largest(p.weight)) for p in projections]


def weight_step(weight: Tensor, top: int) -> float:
    """2^e for the smallest exponent e that brings `weight` within ±top."""
    return 2.0 ** max(0, math.ceil(math.log2(max(largest(weight), 1) / (top + 1e-6))))


class Loihi2(Chip):
    has_current = True

    def stock(self, trained: Dynamics) -> Dynamics:
        return one_spike(trained, fires=">", reset="value")

    def map(self, demand: Demand) -> Mapped:
        neuron, projections = demand.dynamics, demand.projections
        is_readout, threshold = neuron.fires == "never", largest(neuron.threshold)
        finest = widest_scale(*weight_bounds(projections, MAX_WEIGHT))
        scale = widest_scale(
            *weight_bounds(projections, MAX_WEIGHT),
            (MAX_VTH, threshold),
            (MAX_MANTISSA * 2**MAX_EXPONENT / 64, demand.largest_offset),
            # A readout's sum keeps to its declared 16 bits, with room for rounding; any other
            # does not wrap u before it is far past the threshold.
            (2**14, demand.largest_sum * is_readout),
            (2**17, min(demand.largest_sum, HEADROOM * threshold)),
        )
        # A negative weight_exp scales the finished sum down, so the weights keep their bits.
        shift = min(max(math.floor(math.log2(finest / scale)), 0), MAX_SHIFT)
        divisors = [1 if projection.shortcut else 2**shift for projection in projections]
        scaled = [scale * d * p.weight for d, p in zip(divisors, projections, strict=True)]
        # Weights of both signs are stored as 8 bits and doubled.
        steps = [2 * weight_step(weight, MAX_WEIGHT) for weight in scaled]
        weights = [step * rint(weight / step) for weight, step in zip(scaled, steps, strict=True)]
        current_decay = 0.0 if neuron.current_decay is None else neuron.current_decay
        vth = exact(MAX_VTH) if is_readout else rint(scale * exact(neuron.threshold))
        cell = Loihi2Cell(
            offset_scale=64 * scale,
            du=(4095 - rint(4096 * exact(current_decay))).clamp(0, 4095),
            dv=rint(4096 * (1 - exact(neuron.decay))).clamp(0, 4095),
            vth=vth.clamp(0, MAX_VTH),
        )
        caveat = _UNEVEN if any(r.min() < r.max() for r in cell.registers) else None
        levels = list(map(span, weights, steps))
        return Mapped(cell, scale, weights, levels, divisors=divisors, caveat=caveat)
