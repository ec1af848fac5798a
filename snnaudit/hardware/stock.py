"""The trained neuron beside a chip's stock neuron."""

from dataclasses import dataclass, replace

from snnaudit.hardware.chips.chip import MANY_SPIKES, Chip, exact, largest, rescaled
from snnaudit.network import Dynamics
from snnaudit.network.neuron import Constant


@dataclass(frozen=True, eq=False)
class Stock:
    """The neuron that a chip puts in the place of a trained one."""

    trained: Dynamics
    dynamics: Dynamics
    """What the chip computes, in the units of the layer's input."""
    current_decay: Constant | None
    """Of the synaptic current, be it on the chip or on the host."""
    differences: list[str]

    @classmethod
    def of(cls, trained: Dynamics, chip: Chip) -> "Stock":
        wanted = _in_input_units(trained, origin=trained.rest)
        stock = wanted if "neurons" in chip.profile.exempt else chip.stock(wanted)
        found, decay = _differences(wanted, stock), stock.current_decay
        if stock is wanted and trained.fires == "floor":
            # It counts the thresholds between 0 and v, so its 0 may not move.
            stock = _in_input_units(trained, origin=0.0)
        if decay is not None and chip.leaves_current_to_host:
            stock = replace(stock, current_decay=None)
            found.append("gets its current from the host")
        return cls(trained, stock, decay, found)


def _in_input_units(dynamics: Dynamics, origin: Constant) -> Dynamics:
    """The neuron with a gain of 1, and its voltages measured from `origin`."""
    moved = replace(
        dynamics,
        drift=dynamics.drift + (dynamics.decay - 1) * origin,
        threshold=dynamics.threshold - origin,
        floor=None if dynamics.floor is None else dynamics.floor - origin,
        initial=dynamics.initial - origin,
        reset_value=dynamics.rest - origin,
    )
    return replace(rescaled(moved, 1 / dynamics.gain), gain=1.0)


def _differences(trained: Dynamics, stock: Dynamics) -> list[str]:
    """What the chip's neuron does that the trained one did not; both in input units."""
    leak, chip_leak = (largest(1 - exact(d.decay).max()) for d in (trained, stock))
    most, chip_most = (
        min(d.max_spikes or MANY_SPIKES, MANY_SPIKES) if d.fires == "floor" else 1
        for d in (trained, stock)
    )
    late, chip_late = (
        d.reset_timing == "after_input" and (d.reset == "subtract" or not d.resets_early)
        for d in (trained, stock)
    )
    checks = {
        "fires above its threshold, not at it": stock.fires == ">" != trained.fires,
        "fires at its threshold, not only above it": trained.fires == ">" != stock.fires,
        "fires at most once a step": most > chip_most == 1,
        "can fire more often in a step": chip_most > most,
        "resets to rest instead of subtracting": trained.reset == "subtract" != stock.reset,
        "resets, which the trained neuron does not": trained.reset == "none" != stock.reset,
        "resets at once, not a step later": late and not chip_late and trained.reset == stock.reset,
        "has no leak": largest(1 - stock.decay) == 0 < largest(1 - trained.decay),
        "must leak, so it has the longest time constant": leak == 0 < chip_leak,
        "has no synaptic current": trained.current_decay is not None
        and stock.current_decay is None,
        "has no floor under its voltage": trained.floor is not None and stock.floor is None,
        "stops falling at minus its threshold": trained.floor is None and stock.floor is not None,
        "starts from rest": largest(trained.initial) != largest(stock.initial),
    }
    return [difference for difference, holds in checks.items() if holds]
