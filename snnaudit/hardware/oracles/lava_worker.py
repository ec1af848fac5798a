"""Runs one layer in Lava. A script for its own Python 3.10: lava_worker.py REQUEST ANSWER"""

import sys

import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io import sink, source
from lava.proc.lif.process import LIFReset
from lava.proc.sparse.process import Sparse
from lava.utils.weightutils import SignMode
from scipy.sparse import csr_matrix

DELAY = 1
"""A synapse delivers one step after its spikes arrive."""


def main(request: str, answer: str) -> None:
    given = dict(np.load(request))
    mantissa, exponent = given["mantissa"], given["exponent"]
    images, steps, neurons = mantissa.shape
    length = images * steps
    lif = LIFReset(
        shape=(neurons,),
        du=given["du"],
        dv=given["dv"],
        vth=given["vth"],
        bias_mant=mantissa[0, 0],
        bias_exp=exponent[0, 0],
        # Lava counts steps from 1. Every image starts from a fresh state.
        reset_interval=steps,
        reset_offset=1 + DELAY,
    )
    for number, weight_exp in enumerate(given["weight_exp"]):
        spikes = given[f"spikes {number}"].reshape(length, -1)
        parts = tuple(given[f"{part} {number}"] for part in ("data", "indices", "indptr"))
        # Sparse, unlike Conv, enforces the chip's range and precision of weights.
        synapse = Sparse(
            weights=csr_matrix(parts, shape=(neurons, spikes.shape[1])),
            weight_exp=int(weight_exp),
            sign_mode=SignMode.MIXED,
            num_message_bits=24,
        )
        source.RingBuffer(data=spikes.T).s_out.connect(synapse.s_in)
        synapse.a_out.connect(lif.a_in)
    fired = sink.RingBuffer(shape=(neurons,), buffer=length + DELAY)
    lif.s_out.connect(fired.a_in)

    config = Loihi2SimCfg(select_tag="fixed_pt")
    watched = getattr(lif, str(given["watch"]))
    mantissa, exponent = mantissa.reshape(length, -1), exponent.reshape(length, -1)
    states = np.empty((length, neurons), np.int32)
    try:
        lif.run(RunSteps(DELAY), config)
        for step in range(length):
            for register, values in ((lif.bias_mant, mantissa), (lif.bias_exp, exponent)):
                if step and (values[step] != values[step - 1]).any():
                    register.set(values[step])
            lif.run(RunSteps(1), config)
            states[step] = watched.get()
        spikes = fired.data.get().T[DELAY:] != 0
    finally:
        lif.stop()
    shape = (images, steps, neurons)
    np.savez(answer, spikes=spikes.reshape(shape), state=states.reshape(shape))


if __name__ == "__main__":
    main(*sys.argv[1:])
