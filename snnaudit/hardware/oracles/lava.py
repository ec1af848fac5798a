"""Loihi 2's oracle: Lava's fixed-point CPU model, in its own interpreter."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from snnaudit.hardware.chips.loihi2 import (
    MAX_MANTISSA,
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
        # A value that its register cannot hold loses bits here or in Lava, and so is found out.
        bias = torch.from_numpy(recording.bias.copy())
        shift = exponent(bias.float(), MAX_MANTISSA).int()
        request = {
            "mantissa": (bias >> shift).clamp(-MAX_MANTISSA - 1, MAX_MANTISSA).short().numpy(),
            "exponent": shift.short().numpy(),
            "du": cell.du.clamp(0, 4095).int().numpy(),
            "dv": cell.dv.clamp(0, 4095).int().numpy(),
            "vth": cell.vth.int().numpy(),
            "watch": "u" if recording.is_readout else "v",
        }
        shifts = []
        for number, matrix in enumerate(recording.connections):
            extreme = torch.tensor(np.abs(matrix.data).max(initial=0))
            shifts.append(int(weight_step(extreme, MAX_WEIGHT)).bit_length() - 1)
            request |= {
                f"data {number}": (matrix.data >> shifts[-1]).astype(np.int32),
                f"indices {number}": matrix.indices,
                f"indptr {number}": matrix.indptr,
                f"spikes {number}": recording.inputs[number],
            }
        with tempfile.TemporaryDirectory() as scratch:
            files = [Path(scratch, name) for name in ("request.npz", "answer.npz")]
            np.savez(files[0], weight_exp=shifts, **request)  # type: ignore[arg-type]
            # Isolated, or this folder's lava.py would hide Lava.
            worker = Path(__file__).with_name("lava_worker.py")
            call([self._python, "-I", worker, *files], "Lava")
            with np.load(files[1]) as answer:
                return Trace(
                    answer["spikes"], answer["state"] / (64 if recording.is_readout else 1)
                )
