"""Loihi 2's oracle: Lava's fixed-point CPU model, in its own interpreter."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from snnaudit.hardware.chips.loihi2 import (
    MAX_EXPONENT,
    MAX_MANTISSA,
    MAX_VTH,
    MAX_WEIGHT,
    Loihi2Cell,
    exponent,
    weight_step,
)
from snnaudit.hardware.oracles.environment import call, installed, python_in
from snnaudit.hardware.oracles.recording import Recording, Trace


class Lava:
    title = "lava-nc 0.10.0, fixed-point CPU model"

    def __init__(self) -> None:
        self._python = python_in(installed("loihi2"))

    def __call__(self, recording: Recording) -> Trace:
        cell = recording.cell
        assert isinstance(cell, Loihi2Cell)
        images, steps, neurons = recording.bias.shape
        # A value that its register cannot hold loses bits here or in Lava, and so is found out.
        bias = torch.tensor(recording.bias).reshape(-1, neurons)
        shift = exponent(bias.float(), MAX_MANTISSA).int()
        weight_exp = [_weight_exponent(matrix.data) for matrix in recording.connections]
        arrays: dict[str, Any] = {
            "steps": steps,
            "is_readout": recording.is_readout,
            "mantissa": (bias >> shift).clamp(-MAX_MANTISSA - 1, MAX_MANTISSA).short(),
            "exponent": shift.short(),
            "du": cell.du.clamp(0, 4095).int(),
            "dv": cell.dv.clamp(0, 4095).int(),
            "vth": cell.vth.clamp(0, MAX_VTH).int(),
            "weight_exp": np.subtract(weight_exp, np.log2(recording.divisors or 1)),
            "fired": np.zeros(bias.shape, bool),
            "state": np.zeros(bias.shape, np.int32),
        }
        for number, matrix in enumerate(recording.connections):
            arrays |= {
                f"data {number}": (matrix.data >> weight_exp[number]).astype(np.int32),
                f"indices {number}": matrix.indices,
                f"indptr {number}": matrix.indptr,
                f"spikes {number}": recording.inputs[number].reshape(images * steps, -1),
            }
        with tempfile.TemporaryDirectory() as folder:
            for name, array in arrays.items():
                np.save(Path(folder, name), array)
            # Isolated, or this very file would hide the package lava.
            call([self._python, "-I", Path(__file__).with_name("lava_worker.py"), folder], "Lava")
            fired, state = (
                np.load(Path(folder, name)).reshape(images, steps, neurons)
                for name in ("fired.npy", "state.npy")
            )
        return Trace(fired, state / 64 if recording.is_readout else state)


def _weight_exponent(weights: np.ndarray) -> int:
    step = weight_step(torch.tensor(np.abs(weights).max(initial=0)), MAX_WEIGHT)
    return min(int(step).bit_length() - 1, MAX_EXPONENT)
