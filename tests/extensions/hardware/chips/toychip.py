"""An example chip: weights from -15 to 15, and a float neuron that resets to rest."""

from snnaudit.hardware.cell import FloatCell
from snnaudit.hardware.chips import chip
from snnaudit.hardware.rounding import rint
from snnaudit.network.neuron import Dynamics


class ToyChip(chip.Chip):
    def stock(self, trained: Dynamics) -> Dynamics:
        return chip.one_spike(trained, fires=">=", reset="value")

    def map(self, demand: chip.Demand) -> chip.Mapped:
        scale = chip.widest_scale(*((15, chip.largest(p.weight)) for p in demand.projections))
        weights = [rint(scale * p.weight) for p in demand.projections]
        cell = FloatCell(scale, chip.rescaled(demand.dynamics, scale))
        return chip.Mapped(cell, scale, weights, list(map(chip.span, weights)))
