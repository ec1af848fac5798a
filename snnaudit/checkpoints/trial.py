"""One trial run of a network, watched closely enough to tell how it is meant to be called."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from snnaudit.checkpoints.configuration import entries
from snnaudit.checkpoints.driver import Feed
from snnaudit.checkpoints.stale import held_tensors
from snnaudit.network import frameworks
from snnaudit.network.graph import leaves, name_of
from snnaudit.network.neuron import Dynamics
from snnaudit.network.precision import Float64, float64_copy, is_double

_KINDS = {
    **dict.fromkeys(("linear", "conv1d", "conv2d"), "logits"),
    **dict.fromkeys(("gt", "ge"), "spikes"),
    "sigmoid": "probabilities",
}


@dataclass
class Trial:
    outputs: dict[Any, Tensor] = field(default_factory=dict)
    kinds: dict[Any, str | None] = field(default_factory=dict)
    """Whether each output stems from "spikes", "membranes", "logits" or "probabilities"."""
    steps: Counter[str] = field(default_factory=Counter)
    """For each neuron layer that ran, how many time steps it saw."""
    activity: dict[str, list[float]] = field(default_factory=dict)
    """For each of those layers, its total output at each call."""
    takes_sequences: bool = False
    steps_over_features: bool = False
    """Whether a layer that wants [B, T, N] seems to have been given [B, N]."""
    last_neurons: Dynamics | None = None
    width: int | None = None
    """How many outputs, or output channels, the last synapse layer has."""
    keeps_state: bool = False
    """Whether any module stored a tensor in itself."""
    stale: list[tuple[str, str]] = field(default_factory=list)
    """The layers and attributes whose earlier, batch-shaped value the run replaced."""
    rewritten: set[tuple[str, str, Any]] = field(default_factory=set)
    """The layers, attributes and their `entries` in which it changed any tensor or number."""

    @property
    def timesteps(self) -> int | None:
        """Most layers' count, since one neuron module may serve several layers."""
        tally = Counter(self.steps.values())
        return max(tally, key=lambda steps: (tally[steps], -steps), default=None)


class _Tracker(Float64):
    """Notes what kind of value each tensor stems from."""

    def __init__(self) -> None:
        super().__init__()
        self.kinds = WeakTensorKeyDictionary()
        self.weights: list[Tensor] = []
        self.in_neuron = False

    def apply(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        name = name_of(func)
        if _KINDS.get(name) == "logits":
            self.weights += args[1:2]
        inherited = filter(None, map(self.kinds.get, leaves((args, kwargs), Tensor)))
        kind = "membranes" if self.in_neuron else _KINDS.get(name) or next(inherited, None)
        if kind and not name.endswith("_like"):
            for tensor in leaves(args[0] if name == "setitem" else result, Tensor):
                self.kinds[tensor] = kind
        return result


class Bench:
    """A private copy of a network, run as capture will run it: in float64, with seeded draws."""

    def __init__(self, network: nn.Module) -> None:
        self.network, self._is_double = float64_copy(network), is_double(network)
        with Float64().active():
            for module in self.network.modules():
                frameworks.reset(module)
        self._trial, self._tracker = Trial(), _Tracker()
        self.has_neurons = False
        for name, adapter in frameworks.adapters(self.network):
            self.has_neurons = True
            adapter.module.register_forward_pre_hook(self._enter)
            adapter.module.register_forward_hook(
                partial(self._leave, name, adapter), with_kwargs=True
            )

    @property
    def progress(self) -> int:
        """How many synapse layers the last run got through, even if it failed."""
        return len(set(map(id, self._tracker.weights)))

    def run(self, feed: Feed, images: Tensor) -> Trial:
        trial, tracker = self._trial, self._tracker = Trial(), _Tracker()
        before, stored = held_tensors(self.network), self._stored()
        contents = self._contents()
        with frameworks.one_pass(self.network, len(images)):
            with tracker.active(as_double=self._is_double):
                trial.outputs = feed.run(self.network, images.clone())
            after, left = held_tensors(self.network), self._contents()
            trial.keeps_state = not self._stored().keys() <= stored.keys()
        trial.rewritten = {place for place, held in left.items() if held != contents.get(place)}
        trial.width = len(tracker.weights[-1]) if tracker.weights else None
        written = [place for place, value in after.items() if value is not before.get(place)]
        trial.stale = [place for place in written if place in before and before[place].any()]
        for place, output in trial.outputs.items():
            counts = bool(((output >= 0) & (output == output.round())).all())
            trial.kinds[place] = tracker.kinds.get(output, "spikes" if counts else None)
        return trial

    def _stored(self) -> dict[int, Tensor]:
        tensors = leaves([vars(module) for module in self.network.modules()], Tensor)
        return {id(tensor): tensor for tensor in tensors if tensor.ndim > 1}

    def _contents(self) -> dict[tuple[str, str, Any], list[Any]]:
        def stamp(leaf: Any) -> Any:
            is_tensor = isinstance(leaf, Tensor)
            return (id(leaf), leaf.is_inference() or leaf._version) if is_tensor else leaf

        return {
            (layer, name, key): list(map(stamp, leaves(entry, Tensor | int | float)))
            for layer, module in self.network.named_modules()
            for name, value in (vars(module) | module._buffers).items()
            for key, entry in entries(value).items()
        }

    def _enter(self, *_: Any) -> None:
        self._tracker.in_neuron = True

    def _leave(
        self, name: str, adapter: frameworks.Adapter, _: Any, args: Any, kwargs: Any, result: Any
    ) -> None:
        trial, tracker = self._trial, self._tracker
        output = adapter.output(result)
        x = leaves((args, kwargs), Tensor)[0]
        trial.steps[name] += adapter.steps(x)
        trial.steps_over_features |= x.ndim == 2 and adapter.steps(x) == x.shape[1] > 1
        trial.activity.setdefault(name, []).append(float(output.sum()))
        trial.takes_sequences |= adapter.takes_sequence
        trial.last_neurons = adapter.dynamics
        tracker.in_neuron = False
        tracker.kinds[output] = "membranes" if adapter.dynamics.fires == "never" else "spikes"


def noise(batch: int, shape: tuple[int, ...], mean: float, std: float) -> Tensor:
    """Normalised images of random pixels, each with a brightness of its own."""
    seeded = torch.Generator().manual_seed(0)
    pixels = torch.rand(batch, *shape, generator=seeded, dtype=torch.float64)
    return (pixels ** torch.linspace(0.5, 2, batch).view(-1, 1, 1, 1) - mean) / std
