"""Rebuild a whole pickled model from its stand-ins.

A pickle holds no `forward`, so this works only for trees of containers and layers whose forward
pass is common knowledge.
"""

import inspect
import re
from collections import OrderedDict
from collections.abc import Collection, Iterator
from enum import Enum
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints.configuration import Configuration, restored
from snnaudit.checkpoints.inert import StandIn
from snnaudit.checkpoints.saved import NOT_THE_NETWORKS, is_plain
from snnaudit.limits import MAX_DEPTH, MAX_KEY_LENGTH, MAX_LAYERS, MAX_TENSORS, OverLimit
from snnaudit.network import frameworks

_KNOWN_PLACES = re.compile(
    r"(torch\.nn\.(modules|parallel)|snntorch\._neurons|spikingjelly\.\w+\.(layer|neuron)"
    r"|sinabs\.(layers|network))\."
)
_PLAIN_LAYERS = {
    *("Linear", "Conv1d", "Conv2d", "BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm"),
    *("AvgPool1d", "AvgPool2d", "MaxPool1d", "MaxPool2d", "AdaptiveAvgPool2d", "AdaptiveMaxPool2d"),
    *("Flatten", "Unflatten", "Identity", "ZeroPad2d", "ReLU", "Sigmoid", "Softmax", "LogSoftmax"),
}
_TORCHS_FUNCTIONS = ("torch", "torch.nn.functional", "torch._C._nn")
_BOOKKEEPING = {*vars(nn.Module()), "mem", "syn", "spk", "reset", "v_mem", "i_syn", "v", "v_seq"}


class NeedsSource(Exception):
    """A part of the pickled model is known only to the user's code."""


def is_module(value: Any) -> bool:
    return isinstance(value, StandIn) and isinstance(value.attributes.get("_modules"), dict)


def modules_of(module: StandIn, name: str = "") -> Iterator[tuple[str, StandIn]]:
    yield name, module
    for key, child in module.attributes["_modules"].items():
        if is_module(child):
            yield from modules_of(child, f"{name}.{key}".lstrip("."))


def _refuse_endless(module: StandIn) -> None:
    """A pickle may share its modules without bound, or hold one within itself."""
    tensors = 0
    for count, (layer, part) in enumerate(modules_of(module)):
        tensors += len(_tensors(part))
        if count > MAX_LAYERS or tensors > MAX_TENSORS:
            raise OverLimit(f"has over {MAX_LAYERS:,} modules or {MAX_TENSORS:,} tensors")
        if layer.count(".") > MAX_DEPTH:
            raise OverLimit(f"nests its modules over {MAX_DEPTH} deep")
        if len(layer) > MAX_KEY_LENGTH:
            raise OverLimit(f"has a key of over {MAX_KEY_LENGTH:,} characters")


def state_of(module: StandIn) -> dict[str, Any]:
    """What `state_dict()` would have given."""
    _refuse_endless(module)
    state = {}
    for layer, part in modules_of(module):
        unsaved = part.attributes.get("_non_persistent_buffers_set", ())
        for name, value in _tensors(part).items():
            if value is not None and name not in unsaved:
                state[f"{layer}.{name}".lstrip(".")] = value
    return state


def unsaved_of(module: StandIn, names: Collection[str]) -> dict[str, Tensor]:
    """Its tensors in attributes and buffers of these names, which a state dict may leave out."""
    return {
        f"{layer}.{name}".lstrip("."): value
        for layer, part in modules_of(module)
        for name in names
        if isinstance(value := part.attributes.get(name, _tensors(part).get(name)), Tensor)
    }


def _tensors(module: StandIn) -> dict[str, Any]:
    return {**module.attributes.get("_parameters", {}), **module.attributes.get("_buffers", {})}


def _unwrapped(module: StandIn) -> StandIn:
    while module.origin.endswith("DataParallel"):
        module = module.attributes["_modules"]["module"]
    return module


def configuration_of(module: StandIn, network: nn.Module) -> Configuration:
    """The values in the user's classes that are too deep for `differences`.

    They are not compared, since a script's options also hold its paths and its learning rate.
    """
    found, copies = {}, dict[tuple[int, int], Any]()
    for layer, part in modules_of(_unwrapped(module)):
        if frameworks.framework_named(part.origin) or "surrogate_function" in layer:
            continue
        built, saved = network.get_submodule(layer), {**part.attributes, **_tensors(part)}
        for name in sorted({*vars(built), *built._non_persistent_buffers_set} & saved.keys()):
            own, value = getattr(built, name), saved[name]
            is_deep = value is not None and not is_plain(value)
            if is_deep and name not in _BOOKKEEPING and not name.startswith("_memories"):
                # Layers that share an object go on sharing it.
                value = copies.setdefault((id(own), id(value)), restored(value, own))
                if value is not own:
                    found[layer, name] = own, value
    return Configuration(network, found)


def differences(module: StandIn, network: nn.Module) -> Iterator[tuple[str, Any, Any]]:
    """The classes and constants, which no state dict holds, that the two do not share."""
    own = dict(network.named_modules(remove_duplicate=False))
    for layer, part in modules_of(_unwrapped(module)):
        if "surrogate_function" in layer:  # It shapes only the gradient.
            continue
        # The network's own class may have been renamed, or wrapped.
        kinds = part.origin.rpartition(".")[2], type(own.get(layer)).__name__
        if layer and kinds[0] != kinds[1]:
            yield layer, kinds[0], kinds[1] if layer in own else "missing"
            continue
        theirs, ours = _constants(part.attributes), _constants(vars(own[layer]))
        for name, value in vars(own[layer]).items():
            saved = part.attributes.get(name)
            if is_torch_function(value) and isinstance(saved, StandIn):
                theirs[name], ours[name] = name_of_saved(saved), value.__name__
            elif isinstance(saved, StandIn):
                for field, *both in _fields(saved, value):
                    theirs[f"{name}.{field}"], ours[f"{name}.{field}"] = both
            elif isinstance(saved, Tensor) and frameworks.framework_named(part.origin):
                theirs.setdefault(name, "a tensor" if ours.get(name) else ours.get(name))
        for name in theirs:
            if name in ours and theirs[name] != ours[name]:
                yield f"{layer}.{name}".lstrip("."), theirs[name], ours[name]


def is_torch_function(value: Any) -> bool:
    return inspect.isroutine(value) and value.__module__ in _TORCHS_FUNCTIONS


def name_of_saved(value: StandIn) -> str:
    """Of a class or a function, or of an object's class."""
    return _revive(value).__name__


def _fields(saved: StandIn, live: Any) -> Iterator[tuple[str, Any, Any]]:
    """The constants in a named tuple or an enum's member, as saved and as the code has them."""
    own = live._asdict() if isinstance(live, tuple) and hasattr(live, "_asdict") else {}
    if isinstance(live, Enum) and not saved.origin.endswith("getattr"):
        own = {"value": live.value}
    given = dict(zip(own, saved.arguments, strict=False))
    theirs, ours = _constants(given), _constants(own)
    for name, value in given.items():
        if name in theirs and name in ours:
            yield name, theirs[name], ours[name]
        elif isinstance(value, StandIn):
            yield from ((f"{name}.{field}", a, b) for field, a, b in _fields(value, own[name]))


def _constants(attributes: dict[str, Any]) -> dict[str, Any]:
    # SpikingJelly keeps some as the values to which it resets its "memories".
    values = {**attributes, **attributes.get("_memories_rv", {})}
    constants = {}
    for name, value in values.items():
        value = value.tolist() if isinstance(value, Tensor) and value.ndim < 2 else value
        if name in _BOOKKEEPING or name.lstrip("_") in (*NOT_THE_NETWORKS, "batch_size"):
            continue
        if name in ("spike_fn", "reset_fn") and value is not None and not is_plain(value):
            value = _rule(value)
        if value is None or is_plain(value):
            constants[name] = list(value) if isinstance(value, tuple) else value
    return constants


def _rule(rule: Any) -> str:
    """Sinabs fires and resets by a class, or by an instance with its options."""
    rule = _revive(rule)
    options = {} if isinstance(rule, type) else getattr(rule, "__dict__", {})
    given = [str(value) for name, value in options.items() if name[:1] != "_" and is_plain(value)]
    return " ".join([getattr(rule, "__name__", type(rule).__name__), *given])


def rebuild(module: StandIn) -> nn.Module:
    # A layer that was used twice stays one layer, with one state.
    if "rebuilt" not in vars(module):
        vars(module)["rebuilt"] = _rebuild(module)
    return vars(module)["rebuilt"]


def _rebuild(module: StandIn) -> nn.Module:
    package, kind = module.origin.partition(".")[0], module.origin.rpartition(".")[2]
    attributes = module.attributes
    for hooks in ("_forward_hooks", "_forward_pre_hooks"):
        for hook in attributes.get(hooks, {}).values():
            # Sinabs' own hooks only count; any other may change what the layer does.
            if not hook.origin.startswith("sinabs."):
                raise NeedsSource(f"the hook {hook.origin}")
    if "forward" in attributes:
        raise NeedsSource("a replaced forward method")
    if not _KNOWN_PLACES.match(module.origin):
        raise NeedsSource(f"the class {module.origin}")

    children = attributes["_modules"]
    if kind in ("DataParallel", "Network"):
        return rebuild(children["module" if package == "torch" else "spiking_model"])
    if kind in ("Sequential", "SeqToANNContainer", "Repeat"):
        layers = OrderedDict((name, rebuild(child)) for name, child in children.items())
        return nn.Sequential(layers) if kind == "Sequential" else _OverTime(layers)
    if kind.startswith("Dropout"):
        return nn.Identity()
    if kind == "FlattenTime":
        return nn.Flatten(0, 1)
    if kind == "UnflattenTime":
        return _impersonate(module, _UnflattenTime)
    if kind == "SumPool2d":
        kernel, stride, ceil_mode = map(
            attributes.__getitem__, ("kernel_size", "stride", "ceil_mode")
        )
        return nn.AvgPool2d(kernel, stride, ceil_mode=ceil_mode, divisor_override=1)
    if kind in _PLAIN_LAYERS:
        layer = _construct(getattr(nn, kind), module)
        multi_step = attributes.get("_step_mode") == "m" and kind != "Linear"
        return _OverTime(layer) if multi_step else layer
    neuron = _impersonate(module, _Neuron)
    if frameworks.adapt(neuron) is None:
        raise NeedsSource(f"the class {module.origin}, as it is set up here")
    return neuron


def _construct(kind: type[nn.Module], module: StandIn) -> nn.Module:
    """A torch layer keeps each of its arguments in an attribute of the same name."""
    tensors = _tensors(module)
    names = inspect.signature(kind).parameters
    arguments = {name: module.attributes[name] for name in names if name in module.attributes}
    if "bias" in names:
        arguments["bias"] = tensors.get("bias") is not None
    with torch.device("meta"):  # The arguments may ask for any amount of memory.
        layer = kind(**arguments)
    layer.load_state_dict({k: v for k, v in tensors.items() if v is not None}, assign=True)
    return layer.float()


class _OverTime(nn.Sequential):
    """Stateless layers, applied with the first two axes merged."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, 1)).unflatten(0, x.shape[:2])


class _UnflattenTime(nn.Module):
    batch_size: int

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(0, (self.batch_size, -1))


class _Neuron(nn.Module):
    """Has a framework neuron's name and attributes, which is all that its adapter needs."""

    v = v_seq = None

    def forward(self, x: Tensor) -> Any:
        adapter = frameworks.adapt(self)
        assert adapter is not None
        return adapter(x)


def _impersonate(module: StandIn, base: type[nn.Module]) -> nn.Module:
    package, _, kind = module.origin.rpartition(".")
    twin = type(kind, (base,), {"__module__": package})()
    attributes = module.attributes
    # SpikingJelly keeps some attributes as "memories", and others behind properties.
    for name, value in {**attributes, **attributes.get("_memories", {})}.items():
        if name not in _BOOKKEEPING and not name.startswith("_memories"):
            name = name[1:] if name in ("_step_mode", "_store_v_seq") else name
            if not callable(getattr(twin, name, None)):
                setattr(twin, name, _revive(value))
    for name, value in _tensors(module).items():
        if name not in _BOOKKEEPING:
            is_parameter = isinstance(value, Tensor) and value.is_floating_point()
            setattr(twin, name, nn.Parameter(value, False) if is_parameter else value)
    for name, child in attributes["_modules"].items():
        is_synapse = name in ("recurrent", "rec_connect")
        setattr(twin, name, rebuild(child) if is_synapse else _revive(child))
    return twin


def _revive(value: Any) -> Any:
    """For a class, method or object: something with its name and its plain attributes."""
    if not isinstance(value, StandIn):
        return value
    module, _, name = value.origin.rpartition(".")
    if name == "getattr" and value.arguments:
        owner, name = value.arguments
        module = _revive(owner).__module__
    plain = {key: item for key, item in value.attributes.items() if not isinstance(item, dict)}
    return SimpleNamespace(**plain | {"__module__": module, "__name__": name})
