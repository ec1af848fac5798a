"""Random layers of neurons whose registers span their whole ranges."""

import numpy as np
import torch
from scipy.sparse import csr_matrix

from snnaudit.hardware.chips.loihi2 import Loihi2Cell
from snnaudit.hardware.chips.spinnaker import BUFFER_TOP, ONE, SpinnakerCell
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.neuron import ChipNeuron
from snnaudit.hardware.oracles.recording import Recording, Trace
from snnaudit.network import Axis, Dynamics

IMAGES, STEPS, INPUTS, NEURONS = 3, 6, 24, 1500
LAYOUT = Layout.split((STEPS * IMAGES, NEURONS), Axis(0, STEPS, IMAGES), Axis(0, IMAGES))


class Trial:
    """Sizes are spread over many powers of two: small ones tie, and large ones overflow."""

    def __init__(self, chip, seed):
        self.random = np.random.default_rng(seed)
        self.spikes = self.random.integers(0, 3, (STEPS, IMAGES, INPUTS))
        self.cell, self.weights, self.x, offset = getattr(self, chip)()
        self.offset = torch.from_numpy(offset * (self.random.random(NEURONS) < 0.6)).double()

    def spread(self, bits, *shape):
        tops = 2 ** self.random.integers(0, bits + 1, NEURONS)
        return (self.random.random((*shape, NEURONS)) * tops).astype(np.int64)

    def signed(self, bits, *shape):
        return self.spread(bits, *shape) * self.random.choice([-1, 1, 1], (*shape, NEURONS))

    def loihi2(self):
        self.spikes[:, 0] *= 60
        weights = 2 * self.signed(7, INPUTS)
        du, dv = (self.random.choice([0, 4095, *self.spread(12)[:6]], NEURONS) for _ in "uv")
        cell = Loihi2Cell(1.0, *map(registers, (du, dv, self.spread(17))))
        return cell, weights, self.spikes @ weights, self.signed(20, STEPS, IMAGES)

    def spinnaker(self):
        shifts = (int(self.random.integers(0, 17)), int(self.random.integers(0, 17)))
        unit = 2 ** min(shifts)
        stored = self.signed(13, INPUTS)
        plus, minus = (
            np.minimum(self.spikes @ np.maximum(sign * stored, 0), BUFFER_TOP) * 2**shift // unit
            for sign, shift in zip((1, -1), shifts, strict=True)
        )
        weights = stored * np.where(stored > 0, 2 ** shifts[0], 2 ** shifts[1]) // unit
        tau_m = ONE // 16 + self.spread(29)
        cm = np.maximum(tau_m >> self.random.integers(0, 8, NEURONS), 1)
        threshold = self.spread(24) // unit * unit
        cell = SpinnakerCell(1.0, *map(registers, (tau_m, cm, threshold)), shifts, unit)
        return cell, weights, plus - minus, self.signed(31, STEPS, IMAGES)

    def replay(self, form="replay_compiled", cell=None, register=None):
        cell = cell or self.cell
        neuron = ChipNeuron(Dynamics(), STEPS, cell=cell, layout=LAYOUT, register=register)
        x = torch.from_numpy(self.x).double()
        return getattr(neuron, form)(LAYOUT, x, self.offset, None, None)

    def recording(self, replay):
        def by_image(rows):
            return np.asarray(rows).swapaxes(0, 1).astype(np.int64)

        return Recording(
            cell=self.cell,
            connections=[csr_matrix(self.weights.T)],
            inputs=[by_image(self.spikes)],
            bias=by_image(self.cell.load(self.offset)[0]),
            is_readout=False,
            replayed=Trace(by_image(replay.spikes), by_image(replay.membrane)),
        )


def registers(values):
    return torch.from_numpy(values).double()
