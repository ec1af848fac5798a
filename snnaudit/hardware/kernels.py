"""Compiled forms of the integer cells. The cells' own torch steps are the reference."""

import numpy as np
from numba import float64, int32, int64, njit
from numpy import ndarray

LOIHI2, SPINNAKER = range(2)

compiled = njit(cache=True, nogil=True, error_model="numpy")


@compiled
def replay(
    chip: int,
    scale: float,
    grain: int,
    top: int,
    x: ndarray,
    offset: ndarray,
    registers: ndarray,
    first_v: ndarray,
    first_i: ndarray,
    spikes: ndarray,
    states: ndarray,
    counts: ndarray,
) -> None:
    """Fill the last three arrays. An input's axis of length 1 stands for all steps or images."""
    steps, images, neurons = spikes.shape
    bias = np.empty(neurons, np.int32)
    clipped = 0
    for image in range(images):
        v = first_v[image % len(first_v)].copy()
        i = first_i[image % len(first_i)].copy()
        for step in range(steps):
            if step < len(offset):
                if image < offset.shape[1] or len(offset) > 1:
                    given = offset[step, image % offset.shape[1]]
                    if chip == LOIHI2:
                        clipped = _load_loihi2(given, scale, bias)
                    else:
                        clipped = _load_spinnaker(given, scale, bias)
                counts[0, image] += clipped
            sums, fired = x[step % len(x), image % x.shape[1]], spikes[step, image]
            if chip == LOIHI2:
                events = _step_loihi2(sums, bias, registers, v, i, fired)
            else:
                events = _step_spinnaker(sums, bias, registers, v, fired)
            for kind in range(3):
                counts[kind, image] += events[kind]
            if grain:
                counts[0, image] += _store(v, grain, top)
            if len(states):
                _copy(v, states[0, step, image])
                _copy(i, states[1, step, image])


@compiled
def _load_loihi2(offset: ndarray, scale: float, bias: ndarray) -> int:
    clipped = 0
    for n in range(len(bias)):
        wanted = offset[n] * scale
        size = abs(wanted)
        # The smallest power of two that brings the mantissa into range, by bisection.
        unit = 16.0 if size > 4095 * 8 else 1.0
        unit *= 4.0 if size > 4095 * 2 * unit else 1.0
        unit *= 2.0 if size > 4095 * unit else 1.0
        mantissa = np.rint(wanted / unit)
        kept = min(max(mantissa, -4096.0), 4095.0)
        clipped += kept != mantissa
        bias[n] = int32(kept * unit)
    return clipped


@compiled
def _decayed(value: int, keep: int) -> int:
    """trunc(value·keep/4096), in halves that fit 32 bits."""
    size = int32(abs(value))
    kept = int32(int32(size >> 12) * keep + (int32((size & 4095) * keep) >> 12))
    return int32(-kept if value < 0 else kept)


@compiled
def _step_loihi2(
    x: ndarray, bias: ndarray, registers: ndarray, v: ndarray, u: ndarray, spikes: ndarray
) -> tuple[int, int, int]:
    du, dv, vth = registers[0], registers[1], registers[2]
    saturations = wraps = overflows = int32(0)
    for n in range(len(v)):
        a = int32(x[n])
        current = int32(_decayed(u[n], int32(4095 - du[n])) + 64 * a)
        over, under = current > 2**23, current <= -(2**23)
        u[n] = current = int32(current - (2**24 if over else 0) + (2**24 if under else 0))
        wanted = int32(_decayed(v[n], int32(4096 - dv[n])) + current + bias[n])
        voltage = min(max(wanted, int32(1 - 2**23)), int32(2**23 - 1))
        fired = voltage > int32(64 * vth[n])
        v[n], spikes[n] = int32(0) if fired else voltage, fired
        saturations = int32(saturations + (voltage != wanted))
        wraps = int32(wraps + (over | under))
        overflows = int32(overflows + ((a >= 2**15) | (a <= -(2**15))))
    return int64(saturations), int64(wraps), int64(overflows)


@compiled
def _load_spinnaker(offset: ndarray, scale: float, bias: ndarray) -> int:
    clipped = 0
    for n in range(len(bias)):
        wanted = np.rint(offset[n] * scale)
        kept = min(max(wanted, -(2.0**30)), 2.0**30)
        clipped += kept != wanted
        bias[n] = int32(kept)
    return clipped


@compiled
def _step_spinnaker(
    x: ndarray, bias: ndarray, registers: ndarray, v: ndarray, spikes: ndarray
) -> tuple[int, int, int]:
    unit, resistance, decay, threshold = registers[0], registers[1], registers[2], registers[3]
    # Wraps are rare and costly, so first try the whole layer as if there were none.
    wraps = 0
    for n in range(len(v)):
        current = float64(x[n]) * unit[n] + bias[n]
        target = np.floor(current * resistance[n] * 2.0**-15)
        wraps += max(abs(current), abs(target), abs(target - v[n])) >= 2.0**31
    if not wraps:
        for n in range(len(v)):
            target = np.floor((float64(x[n]) * unit[n] + bias[n]) * resistance[n] * 2.0**-15)
            voltage = int32(target - np.floor((target - v[n]) * decay[n] * 2.0**-15))
            fired = voltage >= threshold[n]
            v[n], spikes[n] = int32(0) if fired else voltage, fired
        return 0, 0, 0
    wraps = 0
    for n in range(len(v)):
        whole = int64(x[n]) * unit[n] + bias[n]
        product = (int64(int32(whole)) * resistance[n]) >> 15
        gap = int32(product) - v[n]
        wanted = int32(product) - ((int64(int32(gap)) * decay[n]) >> 15)
        wraps += int32(whole) != whole or int32(product) != product or int32(gap) != gap
        fired = int32(wanted) >= threshold[n]
        v[n], spikes[n] = int32(0) if fired else int32(wanted), fired
    return 0, wraps, 0


@compiled
def _store(v: ndarray, grain: int, top: int) -> int:
    saturations = 0
    for n in range(len(v)):
        size = abs(int64(v[n])) & -grain
        saturations += size > top
        v[n] = -min(size, top) if v[n] < 0 else min(size, top)
    return saturations


@compiled
def _copy(source: ndarray, target: ndarray) -> None:
    for n in range(len(source)):
        target[n] = source[n]
