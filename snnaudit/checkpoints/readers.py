"""From each format to its tensors, its facts for the card and, where it can be had, a network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from snnaudit.checkpoints import native, nir_graph, nir_layers, pickled, saved, weights
from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.containers import Container, open_container
from snnaudit.checkpoints.entries import choose_copy, find_weights
from snnaudit.checkpoints.exported import Program, read_image
from snnaudit.checkpoints.official import read_native, read_official
from snnaudit.checkpoints.onnx_model import OnnxModel
from snnaudit.checkpoints.reading import Reading, not_images
from snnaudit.checkpoints.source import builds
from snnaudit.checkpoints.unsaved import unsaved_tensors
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_PADDING, OverLimit
from snnaudit.network import frameworks
from snnaudit.network.graph import leaves
from snnaudit.schema.model import NeuronInfo

# The names under which each framework saves something of its neurons.
_NEURON_KEYS = {
    "reset_mechanism_val": "snnTorch",
    "surrogate_function": "SpikingJelly",
    "recurrent_weights": "Norse",
    "spike_threshold": "Sinabs",
    "voltage_decay": "Lava-DL",
}


def read_module(module: nn.Module, answers: Answers) -> Reading:
    answers.refuse_unused("weights", "a live module has one set")
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    try:
        module = frameworks.clone(getattr(module, "_orig_mod", module)).cpu()
    except Exception as error:  # It may hold a lock, an open file or anything else.
        raise SnnauditError(
            f"{answers.model}: cannot be copied ({error}). Remove that attribute, or audit its "
            "saved state_dict() with source=."
        ) from error
    return Reading("live module", weights.state_dict(module.state_dict(), answers.model), module)


def read_file(path: Path, answers: Answers, source: str | None, allow_code: bool) -> Reading:
    container = open_container(path)
    is_native = native.is_native(container.contents)
    if container.format in ("PyTorch", "safetensors") and not is_native:
        return _read_torch(container, answers, source)
    if source:
        raise SnnauditError(f"{path}: this file has its own network. Drop --source.")
    if is_native:
        return read_native(native.read(container.contents, path), answers)
    answers.refuse_unused("weights", "this file has one set")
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
    network, files = None if obstacle else box, box.data_files
    return Reading(container.format, box.weights(), network, obstacle=obstacle, data_files=files)


def _read_torch(container: Container, answers: Answers, source: str | None) -> Reading:
    found = find_weights(container.contents, answers)
    weights.check_size(found)
    state = weights.state_dict(found, answers.model)
    entries = container.contents if isinstance(container.contents, Mapping) else {}
    reading = Reading("state dict", state, stored_accuracy=saved.accuracy(entries))
    reading.training_hashes = container.training_hashes
    if is_whole := pickled.is_module(found):
        reading.format = "pickled model"
    elif "pytorch-lightning_version" in entries:
        reading.format = "Lightning checkpoint"
    elif container.format == "safetensors":
        reading.format = container.format
    reading.neurons = _pickled_neurons(found) if is_whole else _saved_neurons(found, state)

    options = saved.arguments(entries) | (saved.plain_values(found) if is_whole else {})
    saved.read_classes(entries, answers)
    saved.read_normalisation(entries, answers)
    if not source and not is_whole and read_official(reading, options, answers):
        return reading
    saved.read_timesteps(options, answers)
    if source:
        networks = builds(source, options, saved.exact_arguments(entries), answers)
        try:
            if (network := next(networks)) is not None:
                _fill(network, found, container, reading, answers)
                if is_whole:
                    reading.configuration = pickled.configuration_of(found, network)
                    reading.configuration.try_out()
                if unsaved_tensors(network) and (twin := next(networks)) is not None:
                    _fill(twin, found, container, reading, answers)
                    if is_whole:
                        pickled.configuration_of(found, twin).settle()
                    reading.rebuilt = unsaved_tensors(twin)
            reading.network = network
        except weights.Misfit as fault:
            reading.needs = ""
            reading.obstacle = (
                f"does not fit {source}: {fault}. "
                "Check the class, and its arguments under [settings] in the card."
            )
        return reading
    if answers["architecture"] and not is_whole:
        raise SnnauditError(
            f"{answers.model}: its keys are not those that the authors' {answers['architecture']} "
            f"code saves. Remove architecture from {answers.card_name}, and use --source."
        )
    unknown = "weights, but not the network that uses them"
    if is_whole:
        try:
            reading.network = _bounded(pickled.rebuild(found))
            return reading
        except pickled.NeedsSource as part:
            unknown = f"a model whose forward pass depends on {part}"
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
            unknown = "a model from library versions whose layers snnaudit cannot rebuild"
    reading.needs = "--source FILE.py:CLASS"
    reading.obstacle = f"holds {unknown}. Name its class with {reading.needs}."
    return reading


def _fill(
    network: nn.Module, found: Any, container: Container, reading: Reading, answers: Answers
) -> None:
    entry = answers["weights"]
    if not pickled.is_module(found):
        choose_copy(network, reading.tensors, answers)
    if answers.is_open("weights"):
        return
    if answers["weights"] != entry:
        found = find_weights(container.contents, answers)
        reading.tensors = weights.state_dict(found, answers.model)
    weights.load_into(network, found, dict(reading.tensors))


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
        reading.network = _bounded(nir_graph.Network(nodes, edges, settings, answers.model))
        answers.read("forward.time", "loop", "the graph, which is one time step")
    return reading


def _bounded(network: nn.Module) -> nn.Module:
    """Unlike a weight, these numbers ask for memory without taking any room in the file."""
    for layer, module in network.named_modules():
        for name in ("padding", "dilation", "output_size"):
            if any(side > MAX_PADDING for side in leaves(getattr(module, name, ()), int)):
                raise OverLimit(f"gives '{layer}' a {name} of over {MAX_PADDING}")
    return network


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
