"""SpiNNaker's oracle: the ARM firmware that sPyNNaker ships, run under an emulator."""

import struct
from pathlib import Path

import numpy as np

from snnaudit.errors import SnnauditError, install_command
from snnaudit.files import file_sha256
from snnaudit.hardware.chips.spinnaker import BUFFER_TOP, ONE, SpinnakerCell
from snnaudit.hardware.oracles.environment import installed
from snnaudit.hardware.oracles.recording import Recording, Trace

BINARY = "spynnaker/pyNN/model_binaries/IF_curr_delta.aplx"
SHA256 = "9e991ac64c9eebc2f34a53e93ff667bad9b3ef112a16d4d91ac1605fd660dbcd"
"""The addresses below hold for this file alone."""

INITIALISE, TRANSFER, UPDATE, UPDATED = 0x16B4, 0x2840, 0x2148, 0x2268
DATA, GLOBALS, STACK, HEAP = 0x400000, 0x400168, 0x40FFF0, 0x60000000
RETURN = 0xFFF0
V, RESISTANCE, DECAY, I_OFFSET = 0, 2, 3, 4
"""Among the eight words of a neuron's state."""

NEURONS_AT_ONCE = 8192


class Firmware:
    title = "sPyNNaker 7.4.1, IF_curr_delta firmware under unicorn"

    def __init__(self) -> None:
        folder = installed("spinnaker")
        path = next(folder.glob(f"[lL]ib/**/site-packages/{BINARY}"), None)
        if path is None or file_sha256(path) != SHA256:
            raise SnnauditError(
                f"{folder}: this is not the firmware of sPyNNaker 7.4.1. Delete the folder and "
                "run: snnaudit verify --install --hw spinnaker"
            )
        self.path = path

    def __call__(self, recording: Recording) -> Trace:
        cell = recording.cell
        assert isinstance(cell, SpinnakerCell)
        images, steps, neurons = recording.bias.shape
        buffers = ring_buffers(recording)
        spikes, state = np.empty(recording.bias.shape, bool), np.empty_like(recording.bias)
        for start in range(0, neurons, NEURONS_AT_ONCE):
            part = slice(start, start + NEURONS_AT_ONCE)
            tau_m, cm, v_thresh = (r[part].numpy() for r in (cell.tau_m, cell.cm, cell.v_thresh))
            core = Core(self.path, tau_m, cm, v_thresh, cell.shifts)
            for image, step in np.ndindex(images, steps):
                now = (image, step, part)
                core.neurons[:, V] *= step > 0
                core.neurons[:, I_OFFSET] = recording.bias[now]
                spikes[now] = core.step(buffers[:, image, step, part])
                state[now] = core.neurons[:, V]
        return Trace(spikes, state / cell.unit if recording.is_readout else state)


def ring_buffers(recording: Recording) -> np.ndarray:
    """[2, images, steps, neurons]: the sums of stored weights. The emulator delivers no spikes."""
    cell = recording.cell
    assert isinstance(cell, SpinnakerCell)
    sums = np.zeros((2, *recording.bias.shape), np.int64)
    for matrix, spikes in zip(recording.connections, recording.inputs, strict=True):
        for total, sign, shift in zip(sums, (1, -1), cell.shifts, strict=True):
            stored = (sign * matrix).maximum(0)
            stored.data = (stored.data * cell.unit >> shift).clip(max=BUFFER_TOP)
            total += (stored @ spikes.reshape(-1, spikes.shape[-1]).T).T.reshape(total.shape)
    return sums.clip(max=BUFFER_TOP).astype(np.uint16)


class Core:
    """One emulated core, whose neurons the firmware has initialised from these parameters."""

    def __init__(
        self,
        binary: Path,
        tau_m: np.ndarray,
        cm: np.ndarray,
        v_thresh: np.ndarray,
        shifts: tuple[int, int] = (0, 0),
    ) -> None:
        try:
            import unicorn
        except ImportError as error:
            raise SnnauditError(
                f"Verifying on SpiNNaker needs an emulator. Run: {install_command('unicorn')}"
            ) from error
        count = len(tau_m)
        self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM)
        self._load(binary.read_bytes())
        # The emulator works in this array, so the host sees its memory without copies.
        self._heap = np.zeros(-(-(count * 40 + 256) // 1024) * 1024, np.int32)
        self._cpu.mem_map_ptr(HEAP, self._heap.nbytes, unicorn.UC_PROT_ALL, self._heap.ctypes.data)
        self._used = 0

        self.neurons = self._words(8 * count).reshape(count, 8)
        self._fired, self._buffers = self._words(count // 32 + 1), self._words(count)
        everyone = self._words(count)
        everyone.view(np.uint16)[:count] = np.arange(count)
        globals_by_offset: dict[int, np.ndarray | int] = {
            4: self._table(*(self._words(count) for _ in range(3))),
            8: self._table(everyone, everyone, everyone),
            12: self._words(8),
            16: self._table(self._fired),
            20: self._table(everyone),
            80: self.neurons,
            84: self._words(count),
            88: self._words(2 * count),
            92: self._words(count),
            96: count,
            120: count,
            124: 2,
            132: self._table(*shifts),
        }
        for offset, value in globals_by_offset.items():
            self._cpu.mem_write(GLOBALS + offset, struct.pack("<I", self._word(value)))

        # Each neuron: v, v_rest, cm, tau_m, i_offset, v_reset, tau_refrac, a timer, and the step.
        block = self._words(1 + 13 * count)
        block[0] = 1
        parameters = block[1 : 1 + 9 * count].reshape(count, 9)
        parameters[:, 2], parameters[:, 3], parameters[:, 8] = cm, tau_m, ONE
        block[1 + 9 * count :].reshape(4, count)[:2] = np.full(count, ONE), v_thresh
        self._run(INITIALISE, RETURN, block, count, 0)

    def step(self, buffers: np.ndarray) -> np.ndarray:
        """Take [2, neurons] of excitatory and inhibitory sums, and return who fired."""
        self._fired[:] = 0
        self._buffers.view(np.uint16)[:] = buffers.ravel()
        self._run(TRANSFER, RETURN, self._buffers)
        self._run(UPDATE, UPDATED, 0)
        bits = self._fired.view(np.uint8)
        return np.unpackbits(bits, count=len(self.neurons), bitorder="little").astype(bool)

    def _load(self, image: bytes) -> None:
        """An APLX file starts with records that copy or fill memory."""
        for start in (0, DATA):
            self._cpu.mem_map(start, 0x10000)
        for at in range(0, len(image), 16):
            kind, address, first, second = struct.unpack_from("<4I", image, at)
            if kind == 2:
                self._cpu.mem_write(address, image[at + first : at + first + second])
            elif kind == 3:
                self._cpu.mem_write(address, struct.pack("<I", second) * (first // 4))
            else:
                return

    def _words(self, count: int) -> np.ndarray:
        self._used += count
        return self._heap[self._used - count : self._used]

    def _word(self, value: np.ndarray | int) -> int:
        """A number as itself, and a part of the heap as its address."""
        return (
            value if isinstance(value, int) else HEAP + value.ctypes.data - self._heap.ctypes.data
        )

    def _table(self, *values: np.ndarray | int) -> np.ndarray:
        table = self._words(len(values))
        table[:] = [self._word(value) for value in values]
        return table

    def _run(self, start: int, end: int, *arguments: np.ndarray | int) -> None:
        from unicorn import arm_const

        for number, argument in enumerate(arguments):
            self._cpu.reg_write(arm_const.UC_ARM_REG_R0 + number, self._word(argument))
        self._cpu.reg_write(arm_const.UC_ARM_REG_SP, STACK)
        self._cpu.reg_write(arm_const.UC_ARM_REG_LR, RETURN)
        self._cpu.emu_start(start, end)
