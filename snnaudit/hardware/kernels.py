"""Compiled forms of the cells. The cells' own torch steps are the reference."""

from typing import Any

import numba
import numpy as np
from numpy import ndarray

from snnaudit.compiling import compiled_in_place, inlined

# Numba widens every result to 64 bits; casting back lets eight values share one instruction.
float32: Any = numba.float32
int32: Any = numba.int32
int64: Any = numba.int64

Registers = tuple[ndarray, ndarray, ndarray, ndarray]


@compiled_in_place
def replay_whole(
    loihi2_scale: float | None,
    spinnaker_scale: float | None,
    register: tuple[int, int] | None,
    room: ndarray,
    x: ndarray,
    offset: ndarray,
    registers: ndarray,
    first_v: ndarray,
    first_i: ndarray,
    spikes: ndarray,
    counts: ndarray,
    states: ndarray | None,
) -> None:
    """Fill the last three arrays, a block of neurons at a time, as the chip that has a scale does.

    An input's axis of length 1 stands for all steps, or for all images, and a last axis of one
    block for every block. `room` is [4, block]. Whatever is None is compiled away.
    """
    (steps, images, neurons), block = spikes.shape, room.shape[1]
    no_current, unit_resistance = _all_are(registers[0], 0), _all_are(registers[1], 2**15)
    clipped, loaded, events = 0, (-1, -1, -1, -1), (0, 0, 0)
    for start in range(0, neurons, block):
        size = min(block, neurons - start)
        bias, v, i, after = room[0, :size], room[1, :size], room[2, :size], room[3, :size]
        own = _own_registers(registers, start, size)
        for image in range(images):
            _copy(_part(first_v[min(image, len(first_v) - 1)], start, size), v)
            _copy(_part(first_i[min(image, len(first_i) - 1)], start, size), i)
            for step in range(steps):
                row, column = min(step, len(offset) - 1), min(image, offset.shape[1] - 1)
                given = _part(offset[row, column], start, size)
                before, loaded = loaded, (row, column, start * (start < offset.shape[2]), size)
                sums = _part(_row(x, step, image), start, size)
                fired, events = _part(spikes[step, image], start, size), (0, 0, 0)
                if loihi2_scale is not None:
                    if loaded != before:
                        clipped = _load_loihi2(given, loihi2_scale, bias)
                    if no_current and _calm_loihi2(sums, bias, own, v, after, fired):
                        v, after = after, v
                        if states is not None:
                            _copy(sums, i, 64)
                    else:
                        events = _step_loihi2(sums, bias, own, v, i, fired)
                if spinnaker_scale is not None:
                    if loaded != before:
                        clipped = _load_spinnaker(given, spinnaker_scale, bias)
                    if unit_resistance and _calm_spinnaker(sums, bias, own, v, after, fired):
                        v, after = after, v
                    else:
                        events = _step_spinnaker(sums, bias, own, v, fired)
                counts[0, image] += events[0] + clipped * (step < len(offset))
                counts[1, image] += events[1]
                counts[2, image] += events[2]
                if register is not None:
                    counts[0, image] += _store(v, *register)
                if states is not None:
                    _copy(v, _part(states[0, step, image], start, size))
                    _copy(i, _part(states[1, step, image], start, size))


@compiled_in_place
def _all_are(values: ndarray, wanted: int) -> bool:
    others = 0
    for value in values:
        others += value != wanted
    return not others


@inlined
def _row(rows: ndarray, step: int, image: int) -> ndarray:
    return rows[min(step, len(rows) - 1), min(image, rows.shape[1] - 1)]


@inlined
def _part(row: ndarray, start: int, size: int) -> ndarray:
    first = start * (start < len(row))
    return row[first : first + size]


@inlined
def _own_registers(registers: ndarray, start: int, size: int) -> Registers:
    """A block's part of each. A cell with three has the last one twice."""
    first, second = _part(registers[0], start, size), _part(registers[1], start, size)
    return first, second, _part(registers[2], start, size), _part(registers[-1], start, size)


@compiled_in_place
def _load_loihi2(offset: ndarray, scale: float, bias: ndarray) -> int:
    clipped = 0
    for n in range(len(bias)):
        wanted = offset[n] * scale
        unit, inverse = 1.0, 1.0
        # The smallest power of two that brings the mantissa into range, by bisection.
        if abs(wanted) > 4095 * 8:
            unit, inverse = 16.0, 1 / 16
        if abs(wanted) > 4095 * 2 * unit:
            unit, inverse = unit * 4, inverse / 4
        if abs(wanted) > 4095 * unit:
            unit, inverse = unit * 2, inverse / 2
        mantissa = np.rint(wanted * inverse)
        kept = min(max(mantissa, -4096.0), 4095.0)
        clipped += kept != mantissa
        bias[n] = int32(kept * unit)
    return clipped


@compiled_in_place
def _times(value: int, fraction: int, bits: int) -> int:
    """floor(value·fraction/2^bits), in halves that fit 32 bits."""
    low = int32(int32(value & (2**bits - 1)) * fraction)
    return int32(int32(value >> bits) * fraction + int32(low >> bits))


@compiled_in_place
def _decayed(value: int, keep: int) -> int:
    """trunc(value·keep/4096)"""
    kept = _times(int32(abs(value)), int32(keep), 12)
    return int32(-kept) if value < 0 else kept


@compiled_in_place
def _calm_loihi2(
    x: ndarray, bias: ndarray, registers: Registers, v: ndarray, after: ndarray, spikes: ndarray
) -> bool:
    """A step with no current, which holds only if it says that nothing was near overflowing."""
    _, keep, threshold, _ = registers
    sums = voltages = int32(0)
    for n in range(len(v)):
        a = int32(x[n])
        sums, voltages = int32(sums | int32(abs(a))), int32(voltages | int32(abs(v[n])))
        voltage = int32(_decayed(v[n], keep[n]) + 64 * a + bias[n])
        fired = voltage > threshold[n]
        after[n], spikes[n] = int32(0) if fired else voltage, fired
    return not (sums >> 15) | (voltages >> 22)


@compiled_in_place
def _step_loihi2(
    x: ndarray, bias: ndarray, registers: Registers, v: ndarray, u: ndarray, spikes: ndarray
) -> tuple[int, int, int]:
    keep_u, keep_v, threshold, _ = registers
    saturations = wraps = overflows = int32(0)
    for n in range(len(v)):
        a = int32(x[n])
        current = int32(_decayed(u[n], keep_u[n]) + 64 * a)
        over, under = current > 2**23, current <= -(2**23)
        u[n] = current = int32(current - (2**24 if over else 0) + (2**24 if under else 0))
        wanted = int32(_decayed(v[n], keep_v[n]) + current + bias[n])
        voltage = min(max(wanted, int32(1 - 2**23)), int32(2**23 - 1))
        fired = voltage > threshold[n]
        v[n], spikes[n] = int32(0) if fired else voltage, fired
        saturations = int32(saturations + int32(voltage != wanted))
        wraps = int32(wraps + int32(over | under))
        overflows = int32(overflows + int32((a >= 2**15) | (a <= -(2**15))))
    return int64(saturations), int64(wraps), int64(overflows)


@compiled_in_place
def _load_spinnaker(offset: ndarray, scale: float, bias: ndarray) -> int:
    clipped = 0
    for n in range(len(bias)):
        wanted = np.rint(offset[n] * scale)
        kept = min(max(wanted, -(2.0**30)), 2.0**30)
        clipped += kept != wanted
        bias[n] = int32(kept)
    return clipped


@compiled_in_place
def _calm_spinnaker(
    x: ndarray, bias: ndarray, registers: Registers, v: ndarray, after: ndarray, spikes: ndarray
) -> bool:
    """A step with R = 1, which holds only if it says that nothing was near wrapping."""
    shifts, _, decay, threshold = registers
    unit, large, voltages = float32(1 << shifts[0]), int32(0), int32(0)
    for n in range(len(v)):
        current = x[n] * unit
        large = int32(large | -int32(abs(current) >= float32(2**29)))
        target, voltages = int32(int32(current) + bias[n]), int32(voltages | int32(abs(v[n])))
        voltage = int32(target - _times(int32(target - v[n]), decay[n], 15))
        fired = voltage >= threshold[n]
        after[n], spikes[n] = int32(0) if fired else voltage, fired
    return not (large | voltages) >> 29


@compiled_in_place
def _step_spinnaker(
    x: ndarray, bias: ndarray, registers: Registers, v: ndarray, spikes: ndarray
) -> tuple[int, int, int]:
    shifts, resistance, decay, threshold = registers
    shift = shifts[0]
    wraps = 0
    for n in range(len(v)):
        current = (int64(x[n]) << shift) + bias[n]
        target = (int64(int32(current)) * resistance[n]) >> 15
        gap = int32(target) - v[n]
        voltage = int32(target - _times(int32(gap), decay[n], 15))
        wraps += (int32(current) != current) | (int32(target) != target) | (int32(gap) != gap)
        fired = voltage >= threshold[n]
        v[n], spikes[n] = int32(0) if fired else voltage, fired
    return 0, wraps, 0


@compiled_in_place
def _store(v: ndarray, grain: int, top: int) -> int:
    saturations = 0
    for n in range(len(v)):
        size = abs(int64(v[n])) & -grain
        saturations += size > top
        v[n] = -min(size, top) if v[n] < 0 else min(size, top)
    return saturations


@compiled_in_place
def _copy(source: ndarray, target: ndarray, factor: int = 1) -> None:
    for n in range(len(source)):
        target[n] = source[n] * factor


@compiled_in_place
def replay_float(
    scale: float,
    grain: float,
    top: float,
    subtracts: bool,
    room: ndarray,
    x: ndarray,
    offset: ndarray,
    registers: ndarray,
    spikes: ndarray,
    counts: ndarray,
) -> None:
    """A plain float32 neuron behind a narrow register, from a fresh state."""
    steps, images, neurons = spikes.shape
    scale, grain, top, inverse = float32(scale), float32(grain), float32(top), float32(1 / grain)
    v, block = room[0], room.shape[1]
    for start in range(0, neurons, block):
        size = min(block, neurons - start)
        decay, drift, threshold, level = _own_registers(registers, start, size)
        for image in range(images):
            v[:] = 0
            for step in range(steps):
                sums = _part(_row(x, step, image), start, size)
                given = _part(_row(offset, step, image), start, size)
                fired, saturations = _part(spikes[step, image], start, size), int32(0)
                for n in range(size):
                    voltage = decay[n] * v[n] + (sums[n] + given[n] * scale) + drift[n]
                    fired[n] = fires = voltage >= level[n]
                    reset = voltage - threshold[n] if subtracts else float32(0)
                    voltage = np.trunc((reset if fires else voltage) * inverse) * grain
                    saturations = int32(saturations + int32(abs(voltage) > top))
                    v[n] = min(max(voltage, -top), top)
                counts[0, image] += saturations
