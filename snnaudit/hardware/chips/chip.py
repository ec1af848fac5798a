"""What lowering asks of a chip, and the parts that chips share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from snnaudit.hardware.cell import Cell
from snnaudit.hardware.profile import Profile
from snnaudit.network.graph import Node
from snnaudit.network.neuron import Constant, Dynamics
from snnaudit.network.synapse import Synapse

HEADROOM = 16
"""Registers are scaled to take an input of up to this many thresholds."""
MANY_SPIKES = 255
"""In one step, from one neuron: a cap that keeps sums within float32."""
NO_MAPPER = " No vendor's mapper was run."


@dataclass(frozen=True, eq=False)
class Projection:
    """The connections from one source of spikes into a layer."""

    synapse: Synapse
    """Without a bias; its weights are what one spike adds to the trained neuron's input."""
    input_shape: tuple[int, ...]
    """Of one input that the synapse accepts."""
    peak: int | None = 1
    """The most spikes that arrive at one input in a step."""
    lines: int = 1
    shortcut: bool = False
    """Whether it stands for spikes that are added to the input as they are, one to one."""

    @property
    def arrivals(self) -> int:
        """`peak`, or one spike on each line where that is unknown."""
        return self.peak or self.lines

    @property
    def weight(self) -> Tensor:
        return self.synapse.weight

    def largest_sum(self, weight: Tensor) -> float:
        """The most that any neuron gets through weights of one sign from a spike on every input."""
        # A corner of the input that holds one whole window will do.
        span = max(weight.shape[2:], default=1) * max(self.synapse.dilation, default=1)
        enough = span + max(self.synapse.stride, default=1)
        sides = [min(side, enough) for side in self.input_shape[2:]]
        if all(side == enough for side in sides):
            return float(weight.detach().flatten(1).sum(1, dtype=torch.float64).max())
        synapse = replace(self.synapse, weight=weight.detach().double())
        return float(synapse(synapse.weight.new_ones(*self.input_shape[:2], *sides)).max())

    def reach(self, weight: Tensor) -> float:
        """The largest sum that the positive part of `weight` can give."""
        return self.largest_sum(weight.clamp(min=0)) * self.arrivals


@dataclass(frozen=True, eq=False)
class Demand:
    """A layer to be mapped."""

    dynamics: Dynamics
    """The stock neuron, with a gain of 1 and a reset to 0."""
    projections: Sequence[Projection]
    gain: float = 1.0
    """The trained neuron's largest gain."""
    largest_bias: float = 0.0
    host_driven: bool = False
    observed: tuple[float, float] | None = None
    """The largest excitatory and inhibitory sums on the calibration images."""

    @property
    def largest_sum(self) -> float:
        """Of either sign, if every input spikes."""
        return max(sum(p.reach(sign * p.weight) for p in self.projections) for sign in (1, -1))

    @property
    def largest_offset(self) -> float:
        headroom = HEADROOM * largest(self.dynamics.threshold) if self.host_driven else 0.0
        return max(self.largest_bias, headroom)


@dataclass(frozen=True, eq=False)
class Mapped:
    cell: Cell
    scale: float
    """The synaptic sum that stands for a trained input of 1."""
    weights: Sequence[Tensor]
    """Whole numbers, for each projection."""
    levels: Sequence[int]
    """How many values lie from each projection's lowest stored weight to its highest."""
    ceilings: tuple[float, float] = (math.inf, math.inf)
    """Where the excitatory and the inhibitory sum saturate."""
    divisors: Sequence[int] = ()
    """If given, each projection's finished sum is divided by one, and rounded down."""
    caveat: str | None = None
    advice: str | None = None
    """What to try if a run fails."""


@dataclass(frozen=True, eq=False)
class Footprint:
    """What a layer takes up on the chip."""

    layer: str
    neurons: int
    projections: Sequence[Projection] = ()
    sources: Sequence[Node] = ()
    """The spikes that the projections take."""

    def synapses(self, shares_kernels: bool) -> int:
        return sum(
            (p.weight.numel() if shares_kernels else self.neurons * p.synapse.fan_in) * p.lines
            for p in self.projections
        )


@dataclass(frozen=True)
class Chip:
    profile: Profile

    has_current: ClassVar[bool] = False
    """Whether the stock neuron has a synaptic current that decays."""
    shares_values: ClassVar[bool] = True
    """Whether the host can set each neuron's bias and read its state at every step."""
    neuron_size: ClassVar[int] = 0
    """How many synapses' memory a neuron takes, where the two share it."""

    @property
    def leaves_current_to_host(self) -> bool:
        return self.shares_values and not self.has_current

    def stock(self, trained: Dynamics) -> Dynamics:
        """The chip's nearest neuron, in real numbers."""
        raise NotImplementedError

    def map(self, demand: Demand) -> Mapped:
        raise NotImplementedError

    def fit(self, layers: Sequence[Footprint]) -> tuple[bool, str]:
        """Whether the layers are within the profile's capacity, and what they take of it."""
        room = self.profile.capacity
        neurons = sum(layer.neurons for layer in layers)
        synapses = sum(layer.synapses(room.shares_kernels) for layer in layers)
        per_core = room.neurons_per_core or neurons
        cores = sum(math.ceil(layer.neurons / per_core) for layer in layers)
        spare = room.synapses and max(room.synapses - self.neuron_size * neurons, 0)
        fits = cores <= (room.cores or cores) and (spare is None or synapses <= spare)
        on_cores = f" on {cores:,} of {room.cores:,} cores" if room.cores else ""
        of_synapses = "" if spare is None else f" of {spare:,}"
        used = f"{neurons:,} neurons{on_cores}, and {synapses:,}{of_synapses} synapses."
        if not room.cores and spare is None:
            return True, f"{used} The profile sets no limit."
        return fits, used + NO_MAPPER * fits


def largest(*values: Constant | None) -> float:
    sizes = [torch.as_tensor(value).detach().abs().max() for value in values if value is not None]
    return max(map(float, sizes), default=0.0)


def widest_scale(*bounds: tuple[float, float]) -> float:
    """The largest k with k·value ≤ limit for each (limit, value)."""
    return min((limit / value for limit, value in bounds if value > 0), default=1.0)


def span(weight: Tensor, step: float = 1.0) -> int:
    """How many multiples of `step` lie between the extremes of `weight`, zero included."""
    return round((largest(weight.clamp(min=0)) + largest(weight.clamp(max=0))) / step) + 1


def exact(value: Constant) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64)


def one_spike(trained: Dynamics, **changes: Any) -> Dynamics:
    """The plain neuron that most chips have: at most one spike a step, and a reset at once."""
    plain: dict[str, Any] = {
        "max_spikes": None,
        "reset_timing": "now",
        "resets_early": False,
        "floor": None,
    }
    return replace(trained, **{**plain, "initial": 0.0, **changes})


def rescaled(dynamics: Dynamics, factor: Constant) -> Dynamics:
    """The same neuron with its voltages multiplied by `factor`, for inputs multiplied alike."""
    names = ("drift", "threshold", "reset_value", "floor", "initial")
    voltages = {name: getattr(dynamics, name) for name in names}
    return replace(dynamics, **{name: v * factor for name, v in voltages.items() if v is not None})
