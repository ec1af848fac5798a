"""Other ways to run a network. Each takes the model and one batch, and returns a function of
any number of batches.
"""

import copy
import sys
import tempfile
import warnings
from functools import lru_cache
from pathlib import Path
from timeit import repeat

import torch
from torch import nn

from snnaudit.network import NeuronLayer
from snnaudit.zoo.neurons import Quantiser


class SnnTorchLayer(nn.Module):
    """A Leaky, looped over time. It fires on > alone, so its threshold is one float32 lower."""

    def __init__(self, ours):
        import snntorch

        super().__init__()
        dynamics, self.steps = ours.dynamics(), ours.steps
        threshold = torch.tensor(dynamics.threshold / dynamics.gain)
        if dynamics.fires == ">=":
            threshold = threshold.nextafter(torch.zeros(()))
        self.leaky = snntorch.Leaky(dynamics.decay, threshold, reset_mechanism="zero")

    def fuses(self, x):
        return False

    def forward(self, x):
        self.leaky.reset_mem()
        return torch.cat([self.leaky(step)[0] for step in x.chunk(self.steps)])


def _with_neurons(model, layer):
    """Neither framework has SDT V3's quantiser, which its authors write in plain torch too."""
    model = copy.deepcopy(model)
    for name, part in list(model.named_modules()):
        if isinstance(part, NeuronLayer) and not isinstance(part, Quantiser):
            model.set_submodule(name, layer(part))
    return model.eval()


def _in_batches(forward, batch):
    return lambda images: torch.cat([forward(part) for part in images.split(len(batch))])


def in_spikingjelly(model):
    from benchmarks.training_step import Jelly

    return _with_neurons(model, Jelly)


def spikingjelly(model, batch):
    return _in_batches(in_spikingjelly(model), batch)


def snntorch(model, batch):
    return _in_batches(_with_neurons(model, SnnTorchLayer), batch)


def torch_compile(model, batch):
    compiled = torch.compile(copy.deepcopy(model), dynamic=False, options={"freezing": True})
    return _in_batches(compiled, batch)


@lru_cache(maxsize=1)
def _exported(model, batch):
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(scratch, "model.onnx")
        torch.onnx.export(
            copy.deepcopy(model), (batch,), path, input_names=["images"], dynamo=False
        )
        return path.read_bytes()


def onnx_runtime(model, batch):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(_exported(model, batch), options)
    return _in_batches(
        lambda x: torch.from_numpy(session.run(None, {"images": x.numpy()})[0]), batch
    )


def openvino(model, batch):
    """With the faster of all threads on one batch, and a batch on each, as snnaudit has it."""
    # OpenVINO's converter sends telemetry when it is imported, and is not needed here.
    sys.modules["openvino.tools.ovc"] = None
    import openvino

    core, threads = openvino.Core(), torch.get_num_threads()

    def on_streams(streams):
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        network = core.read_model(_exported(model, batch))
        compiled = core.compile_model(network, "CPU", settings | {"NUM_STREAMS": streams})
        queue, scores = openvino.AsyncInferQueue(compiled, streams), {}
        queue.set_callback(lambda done, n: scores.update({n: done.get_output_tensor().data.copy()}))

        def run(images):
            parts = images.split(len(batch))
            for number, part in enumerate(parts):
                queue.start_async(part.numpy(), number)
            queue.wait_all()
            return torch.cat([torch.from_numpy(scores[number]) for number in range(len(parts))])

        return run

    trial = batch.repeat(threads, 1, 1, 1)
    return min(
        map(on_streams, {1, threads}),
        key=lambda run: min(repeat(lambda: run(trial), number=1, repeat=3)),
    )


FRAMEWORKS = {"SpikingJelly": spikingjelly, "snnTorch": snntorch}
COMPILERS = {"torch.compile": torch_compile, "ONNX Runtime": onnx_runtime, "OpenVINO": openvino}
