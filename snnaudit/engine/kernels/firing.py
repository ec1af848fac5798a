"""All steps of a neuron layer in one pass over memory, with the very roundings of `Dynamics`."""

from typing import Any

import numpy as np
import torch
from numba import float32, types
from numba.extending import overload
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled, unsigned
from snnaudit.engine.kernels.memory import in_memory_order
from snnaudit.network import Firing, Neuron

BLOCK = 1024
"""Neurons whose state stays in the first-level cache through all steps."""


class FastNeuron:
    """Takes one step's input in place of all where `constant_input` says that they are the same."""

    def __init__(self, neuron: Neuron, *, constant_input: bool = False) -> None:
        self._neuron, self._constant_input = neuron, constant_input
        self._arguments: dict[tuple[int, ...], tuple[Any, ...]] = {}

    @staticmethod
    def takes(neuron: Neuron) -> bool:
        d = neuron.dynamics
        single = d.fires in (">", ">=")
        if d.reset_timing != "now":
            starts_quiet = not d.count_spikes(torch.as_tensor(d.initial)).any()
            if not single or d.resets_early or d.floor is not None or not starts_quiet:
                return False
        return not neuron.keeps_state and d.fires != "never"

    def __call__(self, x: Tensor, v: None = None, i: None = None) -> Firing:
        steps = self._neuron.steps
        by_step = x.unflatten(0, (1 if self._constant_input else steps, -1))
        drive, order = in_memory_order(by_step, kept=1)
        spikes = torch.empty(steps, *drive.shape[1:], dtype=torch.float32)
        if (key := tuple(order)) not in self._arguments:
            self._arguments[key] = self._prepare(by_step[:1].shape, order)
        fire(
            drive.contiguous().flatten(1).numpy(), spikes.flatten(1).numpy(), *self._arguments[key]
        )
        back = sorted(range(len(order)), key=order.__getitem__)
        return Firing(spikes.permute(back).flatten(0, 1), None, None)

    def _prepare(self, shape: torch.Size, order: list[int]) -> tuple[Any, ...]:
        def laid_out(value: Any) -> Any:
            if isinstance(value, Tensor):
                return value.float().expand(shape).permute(order).flatten().contiguous().numpy()
            return None if value is None else np.float32(value)

        d = self._neuron.dynamics
        level = laid_out(d.threshold)
        charging = tuple(map(laid_out, (d.initial, d.decay, d.gain, d.drift)))
        firing = (
            np.nextafter(level, np.float32(np.inf)) if d.fires == ">" else level,
            laid_out(d.spike_size),
        )
        resetting = (
            laid_out(d.reset != "value"),
            level if d.reset == "subtract" else laid_out(0),
            laid_out(d.reset_value if d.reset == "value" else 0),
        )
        several = d.fires in ("floor", "round")
        most = laid_out(np.inf if d.max_spikes is None else d.max_spikes) if several else None
        # Resetting before the leak gives the same spikes as resetting at once.
        late = d.reset_timing == "after_input"
        optional = (laid_out(d.current_decay), laid_out(d.floor), most)
        return (*charging, *firing, *resetting), *optional, d.fires == "round", late


def at(constant: Any, neuron: Any) -> Any:
    """A constant's value for one neuron."""


@overload(at, inline="always")
def _at(constant, neuron):  # type: ignore[no-untyped-def]
    if isinstance(constant, types.Array):
        return lambda constant, neuron: constant[neuron]
    return lambda constant, neuron: constant


@compiled
def fire(
    drive: ndarray,
    spikes: ndarray,
    constants: tuple[Any, ...],
    current_decay: Any,
    floor: Any,
    most: Any,
    rounds: bool,
    late: bool,
) -> None:
    """Each constant is a float32, or one for every neuron. One that is None is compiled away.

    A spike fires at v ≥ level; with `most`, they are counted in v / level. A reset by s spikes is
    v ← keep·v − s·drop + rest.
    """
    initial, decay, gain, drift, levels, size, keeps, drops, rests = constants
    steps, neurons = spikes.shape
    membranes, currents = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    zero = float32(0)
    for start in range(0, neurons, BLOCK):
        first, count = unsigned(start), unsigned(min(BLOCK, neurons - start))
        for k in range(count):
            membranes[k], currents[k] = at(initial, first + k), zero
        for step in range(steps):
            inputs, outputs = drive[step % len(drive)], spikes[step]
            for k in range(count):
                n = first + k
                x, before = inputs[n], membranes[k]
                level, keep = at(levels, n), at(keeps, n)
                drop, rest = at(drops, n), at(rests, n)
                if current_decay is not None:
                    x = currents[k] = at(current_decay, n) * currents[k] + x
                v = at(decay, n) * before + at(gain, n) * x + at(drift, n)
                if most is None:
                    reset = keep * v - drop + rest
                    v = reset if late & (before >= level) else v
                    fired = float32(v >= level)
                    v = reset if (v >= level) & (not late) else v
                else:
                    wanted = min(max(v / level, zero), most)
                    fired = np.rint(wanted) if rounds else np.floor(wanted)
                    v = keep * v - fired * drop + rest if fired > zero else v
                if floor is not None:
                    v = max(v, at(floor, n))
                membranes[k], outputs[n] = v, fired * at(size, n)
