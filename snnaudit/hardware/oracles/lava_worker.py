"""Runs one layer in Lava. A script for its own Python 3.10: lava_worker.py FOLDER

The folder has an array in each .npy file; `fired` and `state` are to be filled.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.io.source import RingBuffer
from lava.proc.lif.process import LIFReset
from lava.proc.sparse.process import Sparse
from lava.utils.weightutils import SignMode
from scipy.sparse import csr_matrix

DELAY = 1
"""A synapse delivers one step after its spikes arrive."""


def arrays(folder: Path) -> dict[str, Any]:
    return {path.stem: np.load(path, mmap_mode="r+") for path in folder.glob("*.npy")}


class Host(AbstractProcess):
    """Notes each step's spikes and state, and writes the next step's bias.

    `Var.get` and `Var.set` would do, but they pass one number at a time.
    """

    def __init__(self, shape: tuple[int], folder: Path) -> None:
        super().__init__(folder=folder)
        self.fired = InPort(shape)
        self.state, self.mantissa, self.exponent = (RefPort(shape) for _ in range(3))


@implements(proc=Host, protocol=LoihiProtocol)
@requires(CPU)
class HostModel(PyLoihiProcessModel):
    fired = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    state = LavaPyType(PyRefPort.VEC_DENSE, np.int32)
    mantissa = LavaPyType(PyRefPort.VEC_DENSE, np.int16)
    exponent = LavaPyType(PyRefPort.VEC_DENSE, np.int16)

    def __init__(self, proc_params: Any) -> None:
        super().__init__(proc_params)
        self._arrays = arrays(proc_params["folder"])

    def run_spk(self) -> None:
        self._fired = self.fired.recv()

    def post_guard(self) -> bool:
        return True

    def run_post_mgmt(self) -> None:
        # Lava counts steps from 1.
        step = self.time_step - 1 - DELAY
        if step >= 0:
            self._arrays["fired"][step] = self._fired != 0
            self._arrays["state"][step] = self.state.read()
        if step + 1 < len(self._arrays["state"]):
            for name in ("mantissa", "exponent"):
                getattr(self, name).write(self._arrays[name][step + 1])
                getattr(self, name).wait()


def main(folder: Path) -> None:
    given = {name: np.asarray(array) for name, array in arrays(folder).items()}
    length, neurons = given["state"].shape
    lif = LIFReset(
        shape=(neurons,),
        du=given["du"],
        dv=given["dv"],
        vth=given["vth"],
        # Every image starts from a fresh state.
        reset_interval=int(given["steps"]),
        reset_offset=1 + DELAY,
    )
    for number, weight_exp in enumerate(given["weight_exp"]):
        spikes = given[f"spikes {number}"]
        parts = tuple(given[f"{part} {number}"] for part in ("data", "indices", "indptr"))
        # Sparse, unlike Conv, enforces the chip's range and precision of weights.
        synapse = Sparse(
            weights=csr_matrix(parts, shape=(neurons, spikes.shape[1])),
            weight_exp=int(weight_exp),
            sign_mode=SignMode.MIXED,
            num_message_bits=24,
        )
        RingBuffer(data=spikes.T).s_out.connect(synapse.s_in)
        synapse.a_out.connect(lif.a_in)
    host = Host((neurons,), folder)
    lif.s_out.connect(host.fired)
    host.state.connect_var(lif.u if given["is_readout"] else lif.v)
    host.mantissa.connect_var(lif.bias_mant)
    host.exponent.connect_var(lif.bias_exp)
    config = Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map={Host: HostModel})
    try:
        lif.run(RunSteps(DELAY + length), config)
    finally:
        lif.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
