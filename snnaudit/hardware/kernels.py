"""Compiled forms of the cells. The cells' own torch steps are the reference.

A step takes the synaptic sums, the bias, four registers, v and i, each a vector of neurons. It
returns the spikes, v, i, where each of the EVENTS happened, and its doubt. A calm step is a shorter
way for the usual case, which is right only while its doubt is 0.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from snnaudit.compiling import compiled_in_place, helper, named_among
from snnaudit.compiling.arithmetic import cast, larger, rint, smaller, total, trunc, view, where
from snnaudit.compiling.vectors import ABREAST, load, store, zeros

LANE_NUMBERS = np.arange(ABREAST, dtype=np.int32)
NO_EVENTS = (False, False, False)
EXPONENT = 0x7FF << 52
CARRY = (1 << 41) - 1
"""Added to a float64's bits, this raises its exponent if its digits are over 4095/2048."""


@helper
def _times(value: Any, fraction: Any, bits: int) -> Any:
    """floor(value·fraction/2^bits), in halves that fit 32 bits."""
    return (value >> bits) * fraction + ((value & (1 << bits) - 1) * fraction >> bits)


@helper
def _decayed(value: Any, keep: Any) -> Any:
    """trunc(value·keep/4096)"""
    kept = _times(abs(value), keep, 12)
    return where(value < 0, 0 - kept, kept)


@helper
def _load_loihi2(offset: Any, scale: float) -> Any:
    wanted = cast(offset, np.float64) * scale
    wanted = smaller(larger(wanted, -(2**20)), 2**20)
    power = view((view(wanted, np.int64) + CARRY) & EXPONENT, np.float64)
    # Beside this, a float64 has no room for less than the mantissa's unit, and rounds to it.
    large = smaller(larger(power, 2**11), 2**18) * (3 * 2**40)
    rounded = cast(wanted + large - large, np.int32)
    kept = smaller(larger(rounded, -4096 * 128), 4095 * 128)
    return kept, kept != rounded


@helper
def _calm_loihi2(x: Any, bias: Any, registers: Any, v: Any, u: Any) -> Any:
    """With no current."""
    _, keep, threshold, _ = registers
    a = cast(x, np.int32)
    after = _decayed(v, keep) + (64 * a + bias)
    fired = after > threshold
    return fired, where(fired, 0, after), 64 * a, NO_EVENTS, abs(a) >> 15 | abs(v) >> 22


@helper
def _step_loihi2(x: Any, bias: Any, registers: Any, v: Any, u: Any) -> Any:
    keep_u, keep_v, threshold, _ = registers
    u = _decayed(u, keep_u) + 64 * cast(x, np.int32)
    over, under = u > 2**23, u <= -(2**23)
    u = where(over, u - 2**24, where(under, u + 2**24, u))
    wanted = _decayed(v, keep_v) + u + bias
    v = smaller(larger(wanted, 1 - 2**23), 2**23 - 1)
    fired = v > threshold
    return fired, where(fired, 0, v), u, (v != wanted, over | under, abs(x) >= 2**15), 0


@helper
def _load_spinnaker(offset: Any, scale: float) -> Any:
    wanted = rint(cast(offset, np.float64) * scale)
    kept = smaller(larger(wanted, -(2**30)), 2**30)
    return cast(kept, np.int32), kept != wanted


@helper
def _calm_spinnaker(x: Any, bias: Any, registers: Any, v: Any, i: Any) -> Any:
    """With R = 1."""
    shift, _, decay, threshold = registers
    sums = cast(x, np.int32)
    target = (sums << shift) + bias
    after = target - _times(target - v, decay, 15)
    fired = after >= threshold
    doubt = abs(sums) >> larger(29 - shift, 0) | abs(v) >> 29
    return fired, where(fired, 0, after), i, NO_EVENTS, doubt


@helper
def _wrapped(wide: Any) -> Any:
    """In 32 bits, and where that differs."""
    narrow = cast(wide, np.int32)
    return narrow, cast(narrow, np.int64) != wide


@helper
def _step_spinnaker(x: Any, bias: Any, registers: Any, v: Any, i: Any) -> Any:
    shift, resistance, decay, threshold = registers
    current, first = _wrapped((cast(x, np.int64) << cast(shift, np.int64)) + cast(bias, np.int64))
    target, second = _wrapped(cast(current, np.int64) * cast(resistance, np.int64) >> 15)
    gap, third = _wrapped(cast(target, np.int64) - cast(v, np.int64))
    v = target - _times(gap, decay, 15)
    fired = v >= threshold
    return fired, where(fired, 0, v), i, (False, first | second | third, False), 0


@helper
def _load_float(offset: Any, scale: float) -> Any:
    return offset * scale, False


@helper
def _step_float(x: Any, bias: Any, registers: Any, v: Any, i: Any) -> Any:
    decay, drift, drop, level = registers
    v = decay * v + (x + bias) + drift
    fired = v >= level
    return fired, where(fired, where(drop < np.inf, v - drop, 0), v), i, NO_EVENTS, 0


_CELLS = {
    "loihi2": (_load_loihi2, _step_loihi2),
    "calm_loihi2": (_load_loihi2, _calm_loihi2),
    "spinnaker": (_load_spinnaker, _step_spinnaker),
    "calm_spinnaker": (_load_spinnaker, _calm_spinnaker),
    "float": (_load_float, _step_float),
}
_load_of = named_among(**{name: first for name, (first, _) in _CELLS.items()})
_step_of = named_among(**{name: second for name, (_, second) in _CELLS.items()})


@compiled_in_place
def replay(
    lanes: np.void,
    cell: np.void,
    scale: float,
    narrow: ndarray | None,
    registers: ndarray,
    x: ndarray,
    offset: ndarray,
    states: ndarray | None,
    spikes: ndarray,
    counts: ndarray,
) -> bool:
    """Take a vector of neurons at a time through all steps. Returns whether the result holds.

    `registers` has the cell's four and then a bias. If they are for fewer neurons than there are,
    they are a cycle and its first `lanes` again. `x` and `offset` are [steps, images, neurons],
    where an axis of length 1 stands for all, and no steps for no input. `states` is v and i, before
    the first step and after each. `narrow` is a Register's grain, its inverse, and its top.
    """
    (steps, images, neurons), size = spikes.shape, len(lanes["lanes"])
    load_bias, advance, length = _load_of(cell), _step_of(cell), registers.shape[1]
    cycle, layer = np.uint32(length if length == neurons else length - size), images * neurons
    x_step, has_sums = x.shape[1] * neurons * (len(x) > 1), len(x) > 0
    doubts = zeros(lanes, LANE_NUMBERS)
    for image in range(images):
        x_image, offset_image = (image % x.shape[1]) * neurons, (image % offset.shape[1]) * neurons
        saturations = wraps = overflows = zeros(lanes, LANE_NUMBERS)
        for start in range(0, neurons, size):
            # The last vector may overlap another, whose events must not count twice.
            n = min(start, neurons - size)
            new, at = load(lanes, LANE_NUMBERS, 0) >= start - n, np.uint32(n) % cycle
            own = (
                load(lanes, registers, at),
                load(lanes, registers, at + length),
                load(lanes, registers, at + 2 * length),
                load(lanes, registers, at + 3 * length),
            )
            bias, place = load(lanes, registers, at + 4 * length), image * neurons + n
            v = i = zeros(lanes, registers)
            if states is not None:
                v = cast(load(lanes, states, place), registers.dtype)
                i = cast(load(lanes, states, place + states[0].size), registers.dtype)
            for step in range(steps):
                if step < len(offset):
                    given = load(lanes, offset, step * offset[0].size + offset_image + n)
                    bias, clipped = load_bias(given, scale)
                    saturations = saturations + cast(new & clipped, np.int32)
                sums = load(lanes, x, step * x_step + x_image + n) if has_sums else zeros(lanes, x)
                fired, v, i, events, doubt = advance(sums, bias, own, v, i)
                saturations = saturations + cast(new & events[0], np.int32)
                wraps = wraps + cast(new & events[1], np.int32)
                overflows, doubts = overflows + cast(new & events[2], np.int32), doubts | doubt
                if narrow is not None:
                    kept = trunc(cast(v, narrow.dtype) * narrow[1]) * narrow[0]
                    saturations = saturations + cast(new & (abs(kept) > narrow[2]), np.int32)
                    v = cast(smaller(larger(kept, -narrow[2]), narrow[2]), registers.dtype)
                store(cast(fired, np.uint8), spikes, place)
                place += layer
                if states is not None:
                    store(cast(v, states.dtype), states, place)
                    store(cast(i, states.dtype), states, place + states[0].size)
        counts[0, image] += total(saturations)
        counts[1, image] += total(wraps)
        counts[2, image] += total(overflows)
    return not total(cast(doubts != 0, np.int32))
