"""Other ways to run a network. Each takes the model and one batch, and returns a function."""

import copy
import sys
import tempfile
import warnings
from functools import lru_cache
from pathlib import Path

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


def spikingjelly(model, batch):
    from benchmarks.training_step import Jelly

    return _with_neurons(model, Jelly)


def snntorch(model, batch):
    return _with_neurons(model, SnnTorchLayer)


def torch_compile(model, batch):
    return torch.compile(copy.deepcopy(model), dynamic=False, options={"freezing": True})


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
    return lambda images: torch.from_numpy(session.run(None, {"images": images.numpy()})[0])


def openvino(model, batch):
    # OpenVINO's converter sends telemetry when it is imported, and is not needed here.
    sys.modules["openvino.tools.ovc"] = None
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    compiled = core.compile_model(core.read_model(_exported(model, batch)), "CPU", settings)
    return lambda images: torch.from_numpy(compiled(images.numpy())[0])


FRAMEWORKS = {"SpikingJelly": spikingjelly, "snnTorch": snntorch}
COMPILERS = {"torch.compile": torch_compile, "ONNX Runtime": onnx_runtime, "OpenVINO": openvino}
