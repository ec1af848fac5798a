"""SpiNNaker2, as py-spinnaker2 is documented: 8-bit weights and a float32 neuron."""

from snnaudit.hardware.cell import FloatCell
from snnaudit.hardware.chips.chip import (
    Chip,
    Demand,
    Mapped,
    largest,
    one_spike,
    rescaled,
    span,
    widest_scale,
)
from snnaudit.hardware.rounding import trunc
from snnaudit.network.neuron import Dynamics

MAX_WEIGHT = 127


class Spinnaker2(Chip):
    has_current = True
    neuron_size = 4

    def stock(self, trained: Dynamics) -> Dynamics:
        reset = "subtract" if trained.reset == "subtract" else "value"
        return one_spike(trained, fires=">=", reset=reset)

    def map(self, demand: Demand) -> Mapped:
        scale = widest_scale(*((MAX_WEIGHT, largest(p.weight)) for p in demand.projections))
        # Scaled in float32, as the toolchain does, so that the largest weight stays 127.
        weights = [trunc((scale * p.weight).float()) for p in demand.projections]
        cell = FloatCell(scale, rescaled(demand.dynamics, scale))
        return Mapped(cell, scale, weights, list(map(span, weights)))
