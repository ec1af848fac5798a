"""A chain of Conv and LIFReset processes, as Lava's users build one: lava_chain.py FILE

Runs in Lava's own Python, and replaces the network in FILE with the seconds and the last spikes.
"""

import pickle
import sys
import time
from pathlib import Path

import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.conv.process import Conv
from lava.proc.io import sink, source
from lava.proc.lif.process import LIFReset


def main(path):
    network = pickle.loads(path.read_bytes())
    spikes, layers = np.array(network["spikes"]), network["layers"]
    last = source.RingBuffer(data=spikes)
    # Each synapse delays its input by a step, so each layer starts an image one step later.
    for depth, (synapse, biases, registers) in enumerate(layers, 1):
        conv = Conv(
            **synapse | {"weight": np.array(synapse["weight"])}, input_shape=last.s_out.shape
        )
        resets = {"reset_interval": network["steps"], "reset_offset": depth + 1}
        biases = {name: np.array(values) for name, values in biases.items()}
        last.s_out.connect(conv.s_in)
        last = LIFReset(shape=conv.output_shape, **biases, **registers, **resets)
        conv.a_out.connect(last.a_in)
    steps = spikes.shape[-1] + len(layers)
    output = sink.RingBuffer(shape=last.s_out.shape, buffer=steps)
    last.s_out.connect(output.a_in)
    start = time.perf_counter()
    try:
        last.run(RunSteps(steps), Loihi2SimCfg(select_tag="fixed_pt"))
        seconds = time.perf_counter() - start
        fired = output.data.get()[..., len(layers) :].T
    finally:
        last.stop()
    path.write_bytes(pickle.dumps((seconds, fired.tolist())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
