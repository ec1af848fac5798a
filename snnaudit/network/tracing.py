"""Run a private float64 copy of a module, either as it is or under the recorder."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from snnaudit.errors import SnnauditError
from snnaudit.network import frameworks, ops
from snnaudit.network.graph import Graph, Node
from snnaudit.network.neuron import Neuron
from snnaudit.network.precision import Float64, float64_copy, is_double
from snnaudit.network.recorder import Recorder
from snnaudit.network.runner import Guards
from snnaudit.network.synapse import BlackBox

TAP = "tap:"
"""Starts the name of an output that is the fingerprint of one call of a neuron module."""
IF_SCRIPTED = "If it uses torch.jit.script, which hides its work, set PYTORCH_JIT=0."


class Recording(NamedTuple):
    graph: Graph
    scores: Tensor


def fingerprint(spikes: Tensor) -> Tensor:
    """A sum in which each place has its own weight, so that a lost or moved spike shows."""
    values = spikes.flatten().double()
    if spare := -len(values) % 1024:
        values = functional.pad(values, (0, spare))
    values = values.view(-1, 1024)
    rows, columns = (
        1 + torch.arange(n, dtype=torch.float64) * 0.6180339887 % 1 for n in values.shape
    )
    return rows.sqrt() @ (values @ columns)


@torch.inference_mode(False)
def record(module: nn.Module, images: Tensor) -> Recording:
    """The graph of one pass exactly as it ran, with its taps, and that pass's scores."""
    images = images.to("cpu", torch.float64, copy=True)
    recorder = Recorder(images)
    model = float64_copy(module)
    taps: dict[str, Any] = {}

    def tap(name: str, spikes: Tensor) -> None:
        with torch._C.DisableTorchFunction():
            taps[name] = recorder.value_of(spikes)

    def enter(layer: str, *_: Any) -> None:
        recorder.layers.append(layer)

    def leave(*_: Any) -> None:
        recorder.layers.pop()

    for layer, part in _parts(model):
        part.register_forward_pre_hook(partial(enter, layer))
        part.register_forward_hook(leave)
    for neuron, forward in _tap_neurons(model, tap):
        neuron.forward = forward
    scores = _forward(model, images, recorder, is_double(module))

    output = recorder.value_of(scores)
    if not isinstance(output, Node):
        raise SnnauditError(
            f"The model's output does not depend on the image. Check its forward. {IF_SCRIPTED}"
        )
    outputs = {name: n.then(fingerprint, ()) for name, n in taps.items() if isinstance(n, Node)}
    graph = Graph(recorder.input, {"scores": output, **outputs})
    graph.timesteps = _count_steps(graph)
    if recorder.guards:
        tests = Graph(recorder.input, {str(n): test for n, test in enumerate(recorder.guards)})
        graph.input.op = Guards(tests.copy())
    return Recording(graph, scores)


def run_original(
    module: nn.Module, images: Tensor, draws: Callable[[ops.Draw], Tensor]
) -> dict[str, Tensor]:
    """The module's own forward pass, with outputs named as in `record`."""
    model = float64_copy(module)
    outputs: dict[str, Tensor] = {}
    _tap_neurons(model, lambda name, spikes: outputs.update({name: fingerprint(spikes)}))
    images = images.to("cpu", torch.float64, copy=True)
    scores = _forward(model, images, Float64(draws), is_double(module))
    return outputs | {"scores": scores}


def _parts(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """The modules that can take hooks, named as the user knows them."""
    boxes = [part for part in model.modules() if isinstance(part, BlackBox)]
    hidden = {part for box in boxes for part in box.modules()}
    for path, part in model.named_modules():
        if part not in hidden and not isinstance(part, torch.jit.ScriptModule):
            yield "" if path == "wrapped" else path.removeprefix("wrapped."), part


def _tap_neurons(
    model: nn.Module, tap: Callable[[str, Tensor], None]
) -> list[tuple[nn.Module, frameworks.Forward]]:
    """Reset all state, show `tap` each known neuron's spikes, and list their replacements."""
    calls: Counter[str] = Counter()

    def hook(
        layer: str, adapter: frameworks.Adapter, _module: Any, _inputs: Any, result: Any
    ) -> None:
        calls[layer] += 1
        tap(f"{TAP}{layer}, call {calls[layer]}", adapter.output(result))

    neurons: list[tuple[nn.Module, frameworks.Forward]] = []
    with Float64().active():
        for layer, part in _parts(model):
            frameworks.reset(part)
            if forward := frameworks.adapt(part):
                part.register_forward_hook(partial(hook, layer, forward))
                neurons.append((part, forward))
    return neurons


def _forward(model: nn.Module, images: Tensor, mode: Float64, as_double: bool) -> Tensor:
    try:
        with mode.active(as_double=as_double):
            scores = model(images)
    except SnnauditError:
        raise
    except Exception as error:
        raise SnnauditError(
            f"The model's forward pass fails on images of shape {list(images.shape)} "
            f"({type(error).__name__}: {error}). Check the card's [input]."
        ) from error
    if not isinstance(scores, Tensor):
        raise SnnauditError(f"The model returns a {type(scores).__name__}, not class scores.")
    return scores


def _count_steps(graph: Graph) -> int:
    """The commonest length of a run. A module that serves several layers starts afresh in each."""
    steps: Counter[str] = Counter()
    starts: Counter[str] = Counter()
    for node in graph.nodes:
        if isinstance(node.op, Neuron):
            steps[node.layer] += node.op.steps
            starts[node.layer] += not isinstance(node.args[1], Node)
    # Where every single step starts afresh, the calls themselves are the steps.
    runs = (n // starts[layer] if 0 < starts[layer] < n else n for layer, n in steps.items())
    return Counter(runs).most_common(1)[0][0] if steps else 1
