"""No particular chip: the trained neuron, behind whole-number weights of any width."""

from snnaudit.hardware.cell import FloatCell
from snnaudit.hardware.chips.chip import Chip, Demand, Mapped, rescaled, span, widest_scale
from snnaudit.hardware.chips.loihi2 import weight_bounds, weight_step
from snnaudit.hardware.rounding import rint
from snnaudit.network.neuron import Dynamics


class Generic(Chip):
    has_current = True

    def stock(self, trained: Dynamics) -> Dynamics:
        return trained

    def map(self, demand: Demand) -> Mapped:
        top = 2 ** ((self.profile.limits.weight_bits or 16) - 1) - 1
        scale = widest_scale(*weight_bounds(demand.projections, top))
        scaled = [scale * projection.weight for projection in demand.projections]
        steps = [weight_step(weight, top) for weight in scaled]
        weights = [step * rint(weight / step) for weight, step in zip(scaled, steps, strict=True)]
        cell = FloatCell(scale, rescaled(demand.dynamics, scale))
        return Mapped(cell, scale, weights, list(map(span, weights, steps)))
