"""SpiNNaker 1, as sPyNNaker maps `IF_curr_delta` and its firmware computes it.

Every number is s16.15: a 32-bit integer that stands for itself over 2^15.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from snnaudit.hardware.cell import Cell, Update
from snnaudit.hardware.chips.chip import (
    Chip,
    Demand,
    Mapped,
    Projection,
    exact,
    largest,
    one_spike,
    span,
)
from snnaudit.hardware.rounding import floor, rint, straight_through, with_surrogate, wrap
from snnaudit.network.neuron import Dynamics

ONE = 2**15
BUFFER_TOP = 2**16 - 1
LONGEST_TAU = 2**15
"""In steps. Beyond it, 1/tau rounds to 0, the decay to 1, and no input reaches the membrane."""
SHORTEST_TAU = 1 / 16
"""Short enough for a decay of 0."""
ROOM = 2**30
"""Half of a register's range, so that the difference of two values does not wrap."""
CALIBRATE = (
    "sPyNNaker's default scaling leaves some weights under 8 bits. Try --hw spinnaker-calibrated, "
    "which sets max_expected_summed_weight from calibration images."
)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    """floor(x·y/2^15), in two halves because the whole product is too long for float64."""
    high = torch.floor(y.detach() / ONE)
    return x * high + floor(x * (y - high * ONE) / ONE)


def firmware_exp(argument: Tensor) -> Tensor:
    """exp(−argument) as the firmware finds it: two tables and a quadratic, 32 bits deep."""
    whole, sixteenths, rest = argument // ONE, argument % ONE // 2048, argument % 2048 * 2**17

    def times(a: Tensor, b: Tensor | int, half: int = 0) -> Tensor:
        """(a·b + half) // 2^32, without leaving 64 bits."""
        return (a // 2**16 * b + (a % 2**16 * b + half) // 2**16) // 2**16

    value = torch.round(2**32 * torch.exp(-whole.double())).long()
    coarse = torch.round(-(2**32) * torch.expm1(-sixteenths.double() / 16)).long()
    fine = 5294 + times(rest, 4293434720 - times(rest, 2081624032))
    for loss in (coarse, fine * (argument % ONE > 0)):
        value = value - times(value, loss, half=2**31)
    return value // 2**17


def decay_of(tau_m: Tensor) -> Tensor:
    """The membrane's decay over one step."""
    argument = ONE * ONE // tau_m.detach().long()
    return straight_through(firmware_exp(argument).to(tau_m.dtype), ONE * torch.exp(-ONE / tau_m))


def time_constant(decay: Tensor) -> Tensor:
    """tau_m for a trained decay; without a leak, the longest that still works."""
    decay = decay.clamp(math.exp(-1 / SHORTEST_TAU), math.exp(-1 / LONGEST_TAU))
    return rint(-ONE / torch.log(decay)).clamp(max=ONE * LONGEST_TAU)


@dataclass(frozen=True, eq=False)
class SpinnakerCell(Cell):
    """With the excitatory and inhibitory buffers E and H, and x ⊗ y = floor(x·y/2^15):

        I ← E·2^sE − H·2^sH + i_offset
        A ← I ⊗ R                               R = tau_m/cm
        v ← A − d ⊗ (A − v)                     d = exp(−1/tau_m)
        v ≥ v_thresh: spike, and v ← 0

    All of it wraps at 32 bits. The input x is E·2^sE − H·2^sH in multiples of `unit`.
    """

    tau_m: Tensor
    cm: Tensor
    v_thresh: Tensor
    shifts: tuple[int, int]
    unit: int

    @cached_property
    def resistance(self) -> Tensor:
        whole = ONE * self.tau_m.detach().long() // self.cm.detach().long()
        return straight_through(whole.to(self.tau_m.dtype), ONE * self.tau_m / self.cm)

    @cached_property
    def decay(self) -> Tensor:
        return decay_of(self.tau_m)

    def load(self, offset: Tensor) -> tuple[Tensor, Tensor]:
        wanted = rint(offset * self.offset_scale)
        kept = wanted.clamp(-ROOM, ROOM)
        return kept, kept != wanted

    def step(self, x: Tensor, bias: Tensor, v: Tensor | None, i: Tensor | None) -> Update:
        current = x * self.unit + bias
        product = multiply(wrap(current, 32), self.resistance)
        target = wrap(product, 32)
        gap = target - (0 if v is None else v)
        v = wrap(target - multiply(wrap(gap, 32), self.decay), 32)
        fired = v >= self.v_thresh
        wrapped = (wrap(current, 32) != current) | (target != product) | (wrap(gap, 32) != gap)
        return Update(with_surrogate(fired, v, self.v_thresh), v * ~fired, None, {"wraps": wrapped})

    @property
    def threshold(self) -> Tensor:
        return self.v_thresh

    @cached_property
    def registers(self) -> tuple[Tensor, ...]:
        return exact(self.unit).log2(), self.resistance, self.decay, self.v_thresh

    @property
    def kernels(self) -> tuple[str, ...]:
        return ("calm_spinnaker", "spinnaker") if (self.resistance == ONE).all() else ("spinnaker",)

    def read(self, v: Tensor, i: Tensor) -> Tensor:
        return v / self.unit

    def holds(self, largest_sum: float) -> bool:
        plain = (self.resistance == ONE) & (self.decay == 0) & (self.v_thresh >= ROOM)
        return largest_sum * self.unit < ROOM and bool(plain.all())


def ring_buffer_shift(largest_sum: float) -> int:
    return math.frexp(largest_sum)[1] if largest_sum >= 1 else 0


def default_bound(projections: Sequence[Projection], sign: int) -> float:
    """The sum that sPyNNaker provides for: every input spiking, each with the largest weight."""
    return sum(
        largest((sign * p.weight).clamp(min=0)) * p.largest_sum(sign * p.weight > 0) * p.arrivals
        for p in projections
    )


class Spinnaker(Chip):
    def stock(self, trained: Dynamics) -> Dynamics:
        decay = exact(trained.decay).clamp(max=math.exp(-1 / LONGEST_TAU))
        return one_spike(trained, fires=">=", reset="value", decay=decay)

    def map(self, demand: Demand) -> Mapped:
        neuron, projections = demand.dynamics, demand.projections
        tau_m = time_constant(exact(neuron.decay))
        # The membrane takes 1 − d of its input. The weights make up for the fastest neuron's
        # share, and R for the rest.
        share = 1 - decay_of(tau_m) / ONE
        cm = rint(tau_m * share / largest(share)).clamp(min=1)
        volt = self._volt(demand, float(share.detach().min()))
        factor = volt / largest(share)

        possible = (default_bound(projections, 1), default_bound(projections, -1))
        bounds = demand.observed or possible
        shifts = (ring_buffer_shift(factor * bounds[0]), ring_buffer_shift(factor * bounds[1]))
        # A sign that calibration never saw still has weights, which its own shift must store.
        unit = 2 ** min((s for s, bound in zip(shifts, possible, strict=True) if bound), default=0)
        steps = [max(2**shift // unit, 1) for shift in shifts]
        scale = factor * ONE / unit
        weights, levels = [], []
        for projection in projections:
            stored = [
                rint((sign * scale / step * projection.weight).clamp(0, BUFFER_TOP))
                for sign, step in zip((1, -1), steps, strict=True)
            ]
            weights.append(stored[0] * steps[0] - stored[1] * steps[1])
            levels.append(span(stored[0] - stored[1]))
        v_thresh = rint(ONE * volt * exact(neuron.threshold))
        if neuron.fires == "never":
            v_thresh = exact(2**31 - 1)
        cell = SpinnakerCell(factor * ONE, tau_m, cm, v_thresh, shifts, unit)
        ceilings = (BUFFER_TOP * steps[0], BUFFER_TOP * steps[1])
        kept = [count for count, p in zip(levels, projections, strict=True) if not p.shortcut]
        coarse = demand.observed is None and min(kept, default=255) < 255
        return Mapped(cell, scale, weights, levels, ceilings, advice=CALIBRATE if coarse else None)

    @staticmethod
    def _volt(demand: Demand, share: float) -> float:
        """The voltage for an input of 1: the trained one, halved until no input can wrap A."""
        reach = (demand.largest_sum + demand.largest_offset) / share
        reach = max(reach, largest(demand.dynamics.threshold))
        excess = reach * demand.gain * ONE / ROOM
        return demand.gain / 2 ** math.ceil(math.log2(max(excess, 1)))
