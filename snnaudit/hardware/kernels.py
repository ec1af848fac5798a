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
    block for every block. `room` is [3, block]. Whatever is None is compiled away.
    """
    (steps, images, neurons), block = spikes.shape, room.shape[1]
    # With no current, or with R = 1, a step in which nothing can overflow takes a shorter way.
    no_current, unit_resistance = _all_are(registers[0], 4095), _all_are(registers[1], 2**15)
    clipped, loaded, events = 0, (-1, -1, -1, -1), (0, 0, 0)
    for start in range(0, neurons, block):
        size = min(block, neurons - start)
        bias, v, i = room[0, :size], room[1, :size], room[2, :size]
        own = _own_registers(registers, start, size)
        for image in range(images):
            _copy(_part(first_v[image % len(first_v)], start, size), v)
            _copy(_part(first_i[image % len(first_i)], start, size), i)
            for step in range(steps):
                row, column = step % len(offset), image % offset.shape[1]
                given = _part(offset[row, column], start, size)
                before, loaded = loaded, (row, column, start % offset.shape[2], size)
                sums = _part(x[step % len(x), image % x.shape[1]], start, size)
                fired = _part(spikes[step, image], start, size)
                if loihi2_scale is not None:
                    if loaded != before:
                        clipped = _load_loihi2(given, loihi2_scale, bias)
                    events = _step_loihi2(sums, bias, own, v, i, fired, no_current)
                if spinnaker_scale is not None:
                    if loaded != before:
                        clipped = _load_spinnaker(given, spinnaker_scale, bias)
                    events = _step_spinnaker(sums, bias, own, v, fired, unit_resistance)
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
def _part(row: ndarray, start: int, size: int) -> ndarray:
    first = start * (start < len(row))
    return row[first : first + size]


@inlined
def _own_registers(registers: ndarray, start: int, size: int) -> Registers:
    """A block's part of each. A cell with three has the last one twice."""
    first, second = _part(registers[0], start, size), _part(registers[1], start, size)
    return first, second, _part(registers[2], start, size), _part(registers[-1], start, size)


@compiled_in_place
def _fit(values: ndarray, bits: int) -> bool:
    """Whether every value is below 2^bits in size."""
    top, beyond = values.dtype.type(2**bits), int32(0)
    for n in range(len(values)):
        beyond = int32(beyond + int32((values[n] >= top) | (values[n] <= -top)))
    return not beyond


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
def _step_loihi2(
    x: ndarray,
    bias: ndarray,
    registers: Registers,
    v: ndarray,
    u: ndarray,
    spikes: ndarray,
    plain: bool,
) -> tuple[int, int, int]:
    du, dv, vth, _ = registers
    if plain and _fit(x, 15) and _fit(v, 22):
        for n in range(len(v)):
            u[n] = int32(64 * int32(x[n]))
            voltage = int32(_decayed(v[n], 4096 - dv[n]) + u[n] + bias[n])
            fired = voltage > int32(64 * vth[n])
            v[n], spikes[n] = int32(0) if fired else voltage, fired
        return 0, 0, 0
    saturations = wraps = overflows = 0
    for n in range(len(v)):
        a = int32(x[n])
        current = int32(_decayed(u[n], 4095 - du[n]) + 64 * a)
        over, under = current > 2**23, current <= -(2**23)
        u[n] = current = int32(current - (2**24 if over else 0) + (2**24 if under else 0))
        wanted = int32(_decayed(v[n], 4096 - dv[n]) + current + bias[n])
        voltage = min(max(wanted, int32(1 - 2**23)), int32(2**23 - 1))
        fired = voltage > int32(64 * vth[n])
        v[n], spikes[n] = int32(0) if fired else voltage, fired
        saturations += voltage != wanted
        wraps += over | under
        overflows += (a >= 2**15) | (a <= -(2**15))
    return saturations, wraps, overflows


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
def _step_spinnaker(
    x: ndarray, bias: ndarray, registers: Registers, v: ndarray, spikes: ndarray, plain: bool
) -> tuple[int, int, int]:
    shifts, resistance, decay, threshold = registers
    shift = shifts[0]
    if plain and shift < 29 and _fit(x, 29 - shift) and _fit(bias, 30) and _fit(v, 29):
        unit = int32(1 << shift)
        for n in range(len(v)):
            target = int32(int32(x[n]) * unit + bias[n])
            voltage = int32(target - _times(int32(target - v[n]), decay[n], 15))
            fired = voltage >= threshold[n]
            v[n], spikes[n] = int32(0) if fired else voltage, fired
        return 0, 0, 0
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
def _copy(source: ndarray, target: ndarray) -> None:
    for n in range(len(source)):
        target[n] = source[n]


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
                sums = _part(x[step % len(x), image % x.shape[1]], start, size)
                given = _part(offset[step % len(offset), image % offset.shape[1]], start, size)
                fired, saturations = _part(spikes[step, image], start, size), int32(0)
                for n in range(size):
                    voltage = decay[n] * v[n] + (sums[n] + given[n] * scale) + drift[n]
                    fired[n] = fires = voltage >= level[n]
                    reset = voltage - threshold[n] if subtracts else float32(0)
                    voltage = np.trunc((reset if fires else voltage) * inverse) * grain
                    saturations = int32(saturations + int32(abs(voltage) > top))
                    v[n] = min(max(voltage, -top), top)
                counts[0, image] += saturations
