"""All steps of a neuron layer in one pass over memory, with the very roundings of `Dynamics`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import overload
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled_in_place
from snnaudit.compiling.arithmetic import cast, larger, rint, smaller, where
from snnaudit.compiling.arithmetic import floor as rounded_down
from snnaudit.compiling.vectors import ABREAST, load, store, width, zeros
from snnaudit.engine.kernels.memory import as_tensor, in_memory_order
from snnaudit.network import Firing, Neuron

LANES = width(ABREAST)


class FastNeuron:
    """Takes one step's input in place of all where `constant_input` says that they are the same.

    With `in_bytes`, it gives counts of spikes, not multiplied by their size.
    """

    def __init__(
        self, neuron: Neuron, *, constant_input: bool = False, in_bytes: bool = False
    ) -> None:
        self._neuron, self._constant_input, self._in_bytes = neuron, constant_input, in_bytes
        self._plans: dict[tuple[int, ...], tuple[Any, ...]] = {}

    @staticmethod
    def takes(neuron: Neuron, shape: Sequence[int]) -> bool:
        d = neuron.dynamics
        single = d.fires in (">", ">=")
        if d.reset_timing != "now":
            starts_quiet = not d.count_spikes(torch.as_tensor(d.initial)).any()
            if not single or d.resets_early or d.floor is not None or not starts_quiet:
                return False
        enough = prod(shape) >= ABREAST * neuron.steps
        return enough and not neuron.keeps_state and d.fires != "never"

    def __call__(self, x: Tensor, v: None = None, i: None = None) -> Firing:
        if (strides := x.stride()) not in self._plans:
            self._plans[strides] = self._plan(x)
        by_step, order, shape, out_strides, dtype, arguments = self._plans[strides]
        drive = x.numpy().reshape(by_step).transpose(order).reshape(by_step[0], -1)
        spikes = np.empty((self._neuron.steps, drive.shape[1]), dtype)
        fire(np.ascontiguousarray(drive), spikes, *arguments)
        return Firing(as_tensor(spikes, shape, out_strides), None, None)

    def _plan(self, x: Tensor) -> tuple[Any, ...]:
        """The spikes lie in memory as the input does, but for the first axis, which is slowest."""
        steps = self._neuron.steps
        by_step = x.unflatten(0, (1 if self._constant_input else steps, -1))
        drive, order = in_memory_order(by_step, kept=2)
        back = sorted(range(len(order)), key=order.__getitem__)
        spikes = torch.empty(steps, *drive.shape[1:], device="meta").permute(back).flatten(0, 1)
        dtype = np.uint8 if self._in_bytes else np.float32
        constants = self.constants(by_step[:1].shape, order)
        return by_step.shape, order, spikes.shape, spikes.stride(), dtype, constants

    def constants(self, shape: Sequence[int] = (), order: Sequence[int] = ()) -> tuple[Any, ...]:
        """As `fire` takes them. Those that vary are for neurons of this shape, in this order."""

        def laid_out(value: Any, idle: float | None = None) -> Any:
            if isinstance(value, Tensor):
                return value.float().expand(shape).permute(*order).flatten().contiguous().numpy()
            return None if value == idle else np.float32(value)

        d = self._neuron.dynamics
        level = laid_out(d.threshold)
        most = laid_out(np.inf if d.max_spikes is None else d.max_spikes)
        return (
            laid_out(d.initial),
            laid_out(d.current_decay),
            laid_out(d.decay),
            laid_out(d.gain, idle=1),
            laid_out(d.drift, idle=0),
            np.nextafter(level, np.float32(np.inf)) if d.fires == ">" else level,
            most if d.fires in ("floor", "round") else None,
            d.fires == "round" or None,
            laid_out(d.reset_value) if d.reset == "value" else None,
            level if d.reset == "subtract" else None,
            # Resetting before the leak gives the same spikes as resetting at once.
            d.reset_timing == "after_input" or None,
            laid_out(d.floor),
            None if self._in_bytes else laid_out(d.spike_size),
        )


def at(constant: Any, first: Any) -> Any:
    """A constant's value for the vector of neurons from `first` on."""


@overload(at, inline="always")
def _at(constant, first):  # type: ignore[no-untyped-def]
    if isinstance(constant, types.Array):
        return lambda constant, first: load(LANES, constant, first)
    return lambda constant, first: constant


@compiled_in_place
def fire(
    drive: ndarray,
    spikes: ndarray,
    initial: Any,
    current_decay: Any,
    decay: Any,
    gain: Any,
    drift: Any,
    level: Any,
    most: Any,
    rounds: Any,
    rest: Any,
    drop: Any,
    late: Any,
    floor: Any,
    size: Any,
) -> None:
    """Each constant is a float32, or one for every neuron. Whatever is None is compiled away.

    A spike fires at v ≥ level; with `most`, they are counted in v / level. A reset is to `rest`,
    or by `drop` for each spike. Without a `size`, `spikes` is bytes. There are at least ABREAST
    neurons, and the last vector of them may overlap another.
    """
    steps, neurons = spikes.shape
    drive_step, zero = neurons * (len(drive) > 1), zeros(LANES, drive)
    for start in range(0, neurons, ABREAST):
        n = min(start, neurons - ABREAST)
        before, current = zero + at(initial, n), zero
        for step in range(steps):
            x = load(LANES, drive, step * drive_step + n)
            if current_decay is not None:
                x = current = at(current_decay, n) * current + x
            if gain is not None:
                x = at(gain, n) * x
            v = at(decay, n) * before + x
            if drift is not None:
                v = v + at(drift, n)
            if most is None:
                owed, resets = zero + 1, (v if late is None else before) >= at(level, n)
            else:
                wanted = smaller(larger(zero, v / at(level, n)), most)
                owed = rounded_down(wanted) if rounds is None else rint(wanted)
                resets = owed > 0
            if rest is not None:
                v = where(resets, at(rest, n), v)
            if drop is not None:
                v = where(resets, v - owed * at(drop, n), v)
            fires = resets if late is None else v >= at(level, n)
            if size is not None:
                store(where(fires, owed, 0) * at(size, n), spikes, step * neurons + n)
            elif most is None:
                store(cast(fires, np.uint8), spikes, step * neurons + n)
            else:
                store(cast(cast(owed, np.int32), np.uint8), spikes, step * neurons + n)
            before = v if floor is None else larger(v, at(floor, n))
