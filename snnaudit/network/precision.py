"""Run anyone's module in float64 on the CPU, and bring a graph back to float32.

Spiking networks are chaotic in float32, so only float64 can show that two forms are the same.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from snnaudit.network import frameworks, ops
from snnaudit.network.graph import Graph, leaves, map_leaves, name_of
from snnaudit.network.neuron import Dynamics, Neuron
from snnaudit.network.synapse import BlackBox, Synapse

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_NARROWING = (Tensor.float, Tensor.half, Tensor.bfloat16)
_DRAWS = frozenset({"rand", "randn", "rand_like", "randn_like", "bernoulli", "uniform_"})


def float64_copy(module: nn.Module) -> nn.Module:
    """A deep copy in evaluation mode that shares only its black boxes with `module`."""
    copies: dict[int, Any] = {}
    for part in module.modules():
        if isinstance(part, BlackBox):
            copies[id(part)] = part
        # Copied by hand, since deepcopy refuses state that a pass with gradients left behind.
        for tensor in leaves(vars(part), Tensor):
            twin = _widened(tensor.detach().to("cpu", copy=True))
            is_parameter = isinstance(tensor, nn.Parameter)
            copies[id(tensor)] = nn.Parameter(twin, requires_grad=False) if is_parameter else twin
    return frameworks.clone(module, copies).eval()


def _widened(tensor: Tensor) -> Tensor:
    return tensor.double() if tensor.dtype in _NARROW else tensor


def _wide_argument(value: Any) -> Any:
    if isinstance(value, Tensor):
        return _widened(value)
    if isinstance(value, torch.dtype):
        return torch.float64 if value in _NARROW else value
    if isinstance(value, torch.device) or value.startswith("cuda"):
        return torch.device("cpu")
    return value


class Float64(TorchFunctionMode):
    """Overrides the precision and the device that code asks for, and numbers its random draws."""

    def __init__(self, draws: Callable[[ops.Draw], Tensor] = lambda draw: draw([0])) -> None:
        super().__init__()
        self._draws = draws
        self._drawn = 0

    @contextmanager
    def active(self) -> Iterator[None]:
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]), self:
                yield
        finally:
            torch.set_default_dtype(default)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kinds = (Tensor, torch.dtype, torch.device, str)
        args, kwargs = map_leaves((args, kwargs or {}), kinds, _wide_argument)
        name = name_of(func)
        if name in ("detach", "data", "cpu", "cuda") and len(leaves((args, kwargs), Tensor)) == 1:
            return args[0]
        if func in _NARROWING or (name == "type" and _names_float(args[1:])):
            func, args, kwargs = Tensor.double, args[:1], {}
        if name in _DRAWS:
            return self._random(name, args, kwargs)
        return self.apply(func, args, kwargs)

    def apply(self, func: Any, args: Any, kwargs: Any) -> Any:
        return func(*args, **kwargs)

    def draw(self, draw: ops.Draw, like: Tensor | None) -> Tensor:
        return self._draws(draw)

    def _random(self, name: str, args: Any, kwargs: Any) -> Tensor:
        like = next(iter(leaves((args, kwargs), Tensor)), None)
        shape = like.shape if like is not None else leaves(kwargs.get("size", args), int)
        draw = ops.Draw(self._drawn, tuple(shape), None, torch.float64, name.startswith("randn"))
        self._drawn += 1
        values = self.draw(draw, like)
        if name == "bernoulli":
            chance = args[1] if len(args) > 1 else kwargs.get("p", like)
            return self.apply(Tensor.double, (self.apply(torch.lt, (values, chance), {}),), {})
        if name == "uniform_":
            bounds = (
                {"from": 0, "to": 1} | dict(zip(("from", "to"), args[1:], strict=False)) | kwargs
            )
            low, high = bounds["from"], bounds["to"]
            values = self.apply(torch.mul, (values, high - low), {})
            return self.apply(Tensor.copy_, (like, self.apply(torch.add, (values, low), {})), {})
        return values


def _names_float(arguments: Any) -> bool:
    return any(word in str(arguments) for word in ("FloatTensor", "HalfTensor"))


def convert(graph: Graph, dtype: torch.dtype) -> None:
    """Give a float64 graph's weights, constants and casts another floating-point type."""

    def narrowed(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.to(dtype) if value.dtype == torch.float64 else value
        return dtype if value == torch.float64 else value

    @cache
    def converted(part: Any) -> Any:
        if not isinstance(part, Synapse | Neuron | Dynamics | ops.Cast | ops.Draw):
            return part
        values = {field.name: getattr(part, field.name) for field in fields(part)}
        values = map_leaves(values, (Tensor, torch.dtype), narrowed)
        return replace(part, **map_leaves(values, Dynamics, converted))

    for node in graph.nodes:
        node.op, node.dtype = converted(node.op), narrowed(node.dtype)
        arguments = (node.args, node.kwargs)
        node.args, node.kwargs = map_leaves(arguments, (Tensor, torch.dtype), narrowed)
