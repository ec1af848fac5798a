"""From each format to its tensors, its facts for the card and, where it can be had, a network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from snnaudit.checkpoints import native, nir_graph, nir_layers, pickled, weights
from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.containers import open_container
from snnaudit.checkpoints.exported import Program, read_image
from snnaudit.checkpoints.official import read_native, read_official
from snnaudit.checkpoints.onnx_model import OnnxModel
from snnaudit.checkpoints.reading import Reading, not_images
from snnaudit.checkpoints.source import build
from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks
from snnaudit.schema.model import NeuronInfo

_SAVED_TIMESTEPS = ("T", "timesteps", "time_steps", "time_step", "num_steps")
# The names under which each framework saves something of its neurons.
_NEURON_KEYS = {
    "reset_mechanism_val": "snnTorch",
    "surrogate_function": "SpikingJelly",
    "recurrent_weights": "Norse",
    "spike_threshold": "Sinabs",
    "voltage_decay": "Lava-DL",
}


def read_module(module: nn.Module) -> Reading:
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    module = frameworks.clone(getattr(module, "_orig_mod", module)).cpu()
    return Reading("live module", weights.state_dict(module.state_dict(), "the module"), module)


def read_file(path: Path, answers: Answers, source: str | None, allow_code: bool) -> Reading:
    container = open_container(path)
    if container.format in ("PyTorch", "safetensors"):
        return _read_torch(path, container.format, container.contents, answers, source)
    if source:
        raise SnnauditError(
            f"{path}: a {container.format} file has its own network. Drop --source."
        )
    if container.format == "NIR":
        return _read_nir(path, answers)
    if container.format == "ONNX":
        box: OnnxModel | Program = OnnxModel(path, answers)
    elif allow_code:
        box = Program(path, container.format == "TorchScript", answers)
    else:
        obstacle: str | None = (
            f"opening a {container.format} file can run code. If you trust it, add --allow-code."
        )
        return Reading(container.format, needs="--allow-code", obstacle=obstacle)
    obstacle = not_images(box.shape[-3:]) if box.shape and len(box.shape) > 3 else None
    return Reading(container.format, box.weights(), None if obstacle else box, obstacle=obstacle)


def _read_torch(
    path: Path, kind: str, contents: Any, answers: Answers, source: str | None
) -> Reading:
    if native.is_native(contents):
        if source:
            raise SnnauditError(
                f"{path}: snnaudit wrote this file and has its code. Drop --source."
            )
        return read_native(native.read(contents, path), answers)
    found = weights.find_weights(contents, answers)
    state = weights.state_dict(found, answers.model)
    is_whole = pickled.is_module(found)
    if kind == "PyTorch":
        is_lightning = isinstance(contents, Mapping) and "pytorch-lightning_version" in contents
        kind = (
            "pickled model"
            if is_whole
            else "Lightning checkpoint"
            if is_lightning
            else "state dict"
        )
    reading = Reading(kind, state, stored_accuracy=weights.stored_accuracy(contents))
    reading.neurons = _pickled_neurons(found) if is_whole else _saved_neurons(found, state)

    saved = weights.saved_arguments(contents)
    if not source and not is_whole and read_official(reading, saved, answers):
        return reading
    for key in _SAVED_TIMESTEPS:
        if type(saved.get(key)) is int and saved[key] > 0:
            answers.read("timesteps", saved[key], f"the saved argument '{key}'")
            break
    if source:
        reading.network = build(source, saved, answers)
        if reading.network is not None:
            weights.load_into(reading.network, state, answers.model, source)
        return reading
    if answers["architecture"] and not is_whole:
        raise SnnauditError(
            f"{path}: its keys are not those that the authors' {answers['architecture']} code "
            f"saves. Remove architecture from {answers.card_name}, and use --source."
        )
    unknown = "weights, but not the network that uses them"
    if is_whole:
        try:
            reading.network = pickled.rebuild(found)
            return reading
        except pickled.NeedsSource as part:
            unknown = f"a model whose forward pass depends on {part}"
        except (AttributeError, KeyError, RuntimeError, TypeError):
            unknown = "a model from library versions whose layers snnaudit cannot rebuild"
    reading.needs = "--source FILE.py:CLASS"
    reading.obstacle = f"holds {unknown}. Name its class with {reading.needs}."
    return reading


def _read_nir(path: Path, answers: Answers) -> Reading:
    nodes, edges = nir_graph.read(path)
    tensors = nir_graph.weights(nodes)
    neurons = tuple(
        NeuronInfo(name=name, kind=nir_layers.kind(nodes[name]))
        for name in nodes
        if nir_layers.kind(nodes[name]) in nir_layers.NEURONS
    )
    shape = nodes[nir_graph.ports(nodes, edges, answers.model)[0]].input_type["input"].tolist()
    read_image(shape, answers, "the graph's input")
    reading = Reading("NIR", tensors, neurons=neurons, obstacle=not_images(shape))
    if (settings := nir_layers.settle(answers)) and not reading.obstacle:
        reading.network = nir_graph.Network(nodes, edges, settings, answers.model)
        answers.read("forward.time", "loop", "the graph, which is one time step")
    return reading


def _saved_neurons(found: Any, state: Mapping[str, Tensor]) -> tuple[NeuronInfo, ...]:
    neurons = {}
    for key in [*state, *getattr(found, "_metadata", ())]:
        layer, _, last = str(key).rpartition(".")
        if last in _NEURON_KEYS:
            constants = [
                f"{name} {float(state[f'{layer}.{name}']):.3g}"
                for name in ("beta", "alpha", "tau_mem", "threshold", "spike_threshold")
                if f"{layer}.{name}" in state and state[f"{layer}.{name}"].numel() == 1
            ]
            neurons[layer] = NeuronInfo(
                name=layer, framework=_NEURON_KEYS[last], constants=", ".join(constants)
            )
    return tuple(neurons.values())


def _pickled_neurons(module: Any) -> tuple[NeuronInfo, ...]:
    return tuple(
        NeuronInfo(name=name, framework=framework, kind=part.origin.rpartition(".")[2])
        for name, part in pickled.modules_of(module)
        if (framework := frameworks.framework_named(part.origin))
        and any(word in part.origin.lower() for word in ("neuron", "lif", "iaf"))
    )
