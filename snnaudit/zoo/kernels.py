"""Compiled loops for training on a CPU. Arrays are float32 [step, image, neuron].

A neuron's drive is scale·x + shift. Where x has one step, it is the input of every step. Only x is
kept for the backward pass, which runs each image's membranes again while they are in the cache.
Each inner loop is a function of a few arrays: with more, the compiler gives up on vectorising it.
There is no fast-math, so that the backward pass finds the very spikes of the forward pass.
"""

from functools import partial

import numpy as np
from numba import float32
from numpy.typing import NDArray

from snnaudit.compiling import compiled

Floats = NDArray[np.float32]

SURROGATES = ("arctangent", "sigmoid", "triangle", "window")
ARCTANGENT, SIGMOID, TRIANGLE, WINDOW = range(len(SURROGATES))
ZERO, ONE = float32(0), float32(1)

Constants = tuple[np.float32, np.float32, np.float32, np.float32, int, bool]
"""The decay, the least membrane value that fires, a quantiser's levels and spike size, the
surrogate, and whether the reset is detached."""


@compiled
def _accumulate(values: Floats, x: Floats, plain: NDArray, weighted: NDArray) -> None:
    for n in range(len(x)):
        plain[n] += values[n]
    for n in range(len(x)):
        weighted[n] += values[n] * x[n]


@compiled
def moments(x: Floats) -> NDArray[np.float64]:
    """Each neuron's sum of x and of x²."""
    sums = np.zeros((2, x.shape[2]))
    for step in range(len(x)):
        for image in range(x.shape[1]):
            _accumulate(x[step, image], x[step, image], sums[0], sums[1])
    return sums


@compiled
def _charge(x: Floats, scale: Floats, shift: Floats, c: Constants, v: Floats, h: Floats) -> None:
    """One step: write the charged membrane to h, and what the reset leaves of it to v."""
    decay, threshold = c[:2]
    for n in range(len(x)):
        charged = decay * v[n] + (scale[n] * x[n] + shift[n])
        h[n] = charged
        v[n] = ZERO if charged >= threshold else charged


@compiled
def fire(x: Floats, scale: Floats, shift: Floats, c: Constants, spikes: Floats) -> None:
    _, threshold, levels, spike_size, surrogate, _ = c
    steps, images, neurons = spikes.shape
    v, h = np.empty(neurons, np.float32), np.empty(neurons, np.float32)
    for image in range(images):
        v.fill(0)
        for step in range(steps):
            _charge(x[step % len(x), image], scale, shift, c, v, h)
            out = spikes[step, image]
            if surrogate == WINDOW:
                for n in range(neurons):
                    out[n] = np.rint(min(max(h[n], ZERO), levels)) * spike_size
            else:
                for n in range(neurons):
                    out[n] = ONE if h[n] >= threshold else ZERO


@partial(compiled, inline="always")
def _exp_of_minus(a: np.float32) -> np.float32:
    """exp(−a) for a ≥ 0, to 1e-6. Unlike the library's, it compiles to vector instructions."""
    z = min(a, float32(20)) * float32(-1 / 16)
    e = float32(1 / 120) + z * float32(1 / 720)
    e = ONE + z * (
        ONE + z * (float32(1 / 2) + z * (float32(1 / 6) + z * (float32(1 / 24) + z * e)))
    )
    e *= e
    e *= e
    e *= e
    return e * e


@compiled
def _slopes(h: Floats, c: Constants, out: Floats) -> None:
    _, threshold, levels, spike_size, surrogate, _ = c
    if surrogate == ARCTANGENT:
        for n in range(len(h)):
            u = float32(np.pi) * (h[n] - threshold)
            out[n] = ONE / (ONE + u * u)
    elif surrogate == SIGMOID:
        for n in range(len(h)):
            e = _exp_of_minus(float32(4) * abs(h[n] - threshold))
            out[n] = float32(4) * e / ((ONE + e) * (ONE + e))
    elif surrogate == TRIANGLE:
        for n in range(len(h)):
            out[n] = max(ZERO, ONE - abs(h[n] - threshold))
    else:
        for n in range(len(h)):
            out[n] = spike_size if (h[n] >= ZERO) & (h[n] <= levels) else ZERO


@compiled
def _step_back(h: Floats, slope: Floats, by_spikes: Floats, c: Constants, by_h: Floats) -> None:
    """Turn the gradient by the next step's charged membrane into that by this step's."""
    decay, threshold, _, _, _, detaches_reset = c
    through_reset = ZERO if detaches_reset else ONE
    for n in range(len(h)):
        by_v = decay * by_h[n]
        kept = ZERO if h[n] >= threshold else by_v
        by_h[n] = kept + slope[n] * (by_spikes[n] - through_reset * by_v * h[n])


@compiled
def _add(values: Floats, total: Floats, first: bool) -> None:
    for n in range(len(values)):
        total[n] = values[n] if first else total[n] + values[n]


@compiled
def backpropagate(
    x: Floats, scale: Floats, shift: Floats, c: Constants, by_spikes: Floats, by_drive: Floats
) -> Floats:
    """Write the gradient by the drive, and return each neuron's sum of it and of it times x."""
    steps, images, neurons = by_spikes.shape
    h = np.empty((steps, neurons), np.float32)
    v, slope = np.empty(neurons, np.float32), np.empty(neurons, np.float32)
    sums = np.zeros((2, neurons), np.float32)
    for image in range(images):
        v.fill(0)
        for step in range(steps):
            _charge(x[step % len(x), image], scale, shift, c, v, h[step])
        by_h = v
        by_h.fill(0)
        for step in range(steps - 1, -1, -1):
            _slopes(h[step], c, slope)
            _step_back(h[step], slope, by_spikes[step, image], c, by_h)
            out = by_drive[step % len(x), image]
            _add(by_h, out, step >= steps - len(x))
            if step < len(x):
                _accumulate(out, x[step, image], sums[0], sums[1])
    return sums


@compiled
def combine(gradient: Floats, x: Floats, a: Floats, b: Floats, c: Floats) -> None:
    """gradient ← a·gradient + b·x + c, the form of BatchNorm's backward pass."""
    for step in range(len(x)):
        for image in range(x.shape[1]):
            out, inputs = gradient[step, image], x[step, image]
            for n in range(len(out)):
                out[n] = a[n] * out[n] + b[n] * inputs[n] + c[n]
