"""Loihi 2 replay against Lava's fixed-point simulator, on the FairFace sample."""

import pickle
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.speed import networks
from benchmarks.speed.inference import fastest, on_all_cores
from snnaudit.checkpoints import load_model
from snnaudit.engine import capture_for_speed
from snnaudit.hardware import load_profile, lower
from snnaudit.hardware.chips.loihi2 import MAX_MANTISSA, exponent
from snnaudit.hardware.oracles.environment import call, installed, python_in
from snnaudit.hardware.oracles.lava import Lava
from snnaudit.hardware.oracles.recording import record

FEW, MANY = 2, 22
"""The difference between two runs leaves out the time that Lava takes to start."""


def measure(data, seconds):
    model = load_model(networks.SAMPLES / "fairface-gender.pt")
    images = networks.real_images(data, model.card.input.size, 512)
    lowered = lower(capture_for_speed(model.module, images), load_profile("loihi2"))
    _, run = on_all_cores(lowered.graph)
    run(images)
    ours, _ = fastest(run, images, seconds)

    speeds = {"snnaudit": ours}
    for name, in_lava in {"Lava, Conv": as_convolutions, "Lava, Sparse": as_matrices}.items():
        few, many = (in_lava(lowered, images[:count]) for count in (FEW, MANY))
        speeds[name] = (MANY - FEW) / (many - few)
    return speeds


def as_matrices(lowered, images):
    """Seconds for every layer in turn, as `snnaudit verify` runs it."""
    recordings = [part for layer in lowered.layers for part in _recorded(lowered, layer, images)]
    start = time.perf_counter()
    for recording in recordings:
        _compare(Lava()(recording).spikes, recording)
    return time.perf_counter() - start


def as_convolutions(lowered, images):
    """Seconds for one chain of Lava's own convolutions, from the first layer's spikes."""
    layers = lowered.layers[1:-1]
    recordings = [next(_recorded(lowered, layer, images)) for layer in layers]
    inputs = layers[0].wiring.projections[0].input_shape[1:]
    network = {
        "spikes": recordings[0].inputs[0].reshape(-1, *inputs).T.tolist(),
        "steps": lowered.graph.timesteps,
        "layers": list(map(_settings, layers, recordings)),
    }
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "network"), Path(__file__).with_name("lava_chain.py")
        path.write_bytes(pickle.dumps(network))
        call([python_in(installed("loihi2")), "-I", script, path], "Lava")
        seconds, spikes = pickle.loads(path.read_bytes())
    _compare(torch.tensor(spikes).view(len(images), network["steps"], -1).numpy(), recordings[-1])
    return seconds


def _settings(layer, recording):
    """Lava's axes are torch's in reverse, and its convolution flips the kernel."""
    synapse, cell = layer.wiring.projections[0].synapse, layer.mapped.cell
    bias = torch.tensor(recording.bias[0, 0]).view(layer.nodes[0].shape[1:]).permute(2, 1, 0)
    shift = exponent(bias.float(), MAX_MANTISSA).int()
    weight = layer.mapped.weights[0].int().transpose(1, 3).flip(1, 2).tolist()
    return (
        {"weight": weight, "stride": synapse.stride, "padding": synapse.padding},
        {"bias_mant": (bias >> shift).tolist(), "bias_exp": shift.tolist()},
        {"du": int(cell.du), "dv": int(cell.dv), "vth": int(cell.vth)},
    )


def _recorded(lowered, layer, images):
    return record(lowered.graph, layer, images, lambda graph: None)


def _compare(spikes, recording):
    if (spikes != recording.replayed.spikes).any():
        raise AssertionError("the replay differs from Lava")
