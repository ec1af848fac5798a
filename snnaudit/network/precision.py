"""Run anyone's module in float64 on the CPU, and bring a graph back to float32.

Spiking networks are chaotic in float32, so only float64 can show that two forms are the same.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields, replace
from functools import cache
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from snnaudit.network import frameworks, ops
from snnaudit.network.disguise import told_float32, told_type
from snnaudit.network.graph import Graph, leaves, map_leaves, name_of
from snnaudit.network.neuron import Dynamics, Neuron
from snnaudit.network.quick import compute
from snnaudit.network.randomness import SEEDED
from snnaudit.network.synapse import BlackBox, Synapse

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_NARROWING = (Tensor.float, Tensor.half, Tensor.bfloat16)
_BUILT_IN = (BuiltinFunctionType, MethodDescriptorType)
_OPERANDS = (("input", "tensors"), ("other", "mat2"))
"""The keywords of a call's first two arguments, which passes look for by position."""
_default_type = threading.RLock()
"""Else one of two threads could restore the other's float64 for good."""


def float64_copy(module: nn.Module) -> nn.Module:
    """A deep copy in evaluation mode that shares only its black boxes with `module`."""
    copies: dict[int, Any] = {}
    for part in module.modules():
        if isinstance(part, BlackBox):
            copies[id(part)] = part
        # Copied by hand, since deepcopy refuses state that a pass with gradients left behind.
        for tensor in leaves(vars(part), Tensor):
            twin = widened(tensor.detach().to("cpu", copy=True))
            is_parameter = isinstance(tensor, nn.Parameter)
            copies[id(tensor)] = nn.Parameter(twin, requires_grad=False) if is_parameter else twin
    model = frameworks.clone(module, copies)
    model.eval()  # An overridden `train` may return nothing.
    return model


def is_double(module: nn.Module) -> bool:
    """Whether its author runs it in float64 too."""
    return {p.dtype for p in module.parameters() if p.ndim > 1} == {torch.float64}


def widened(tensor: Tensor) -> Tensor:
    return tensor.double() if tensor.dtype in _NARROW else tensor


@contextmanager
def float64_by_default() -> Iterator[None]:
    """The default is the whole process's: nothing less reaches legacy constructors and scripts."""
    with _default_type:
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            with torch.no_grad():
                yield
        finally:
            torch.set_default_dtype(default)


def _uncompiled() -> Any:
    """`torch.compile` hides calls. Where nobody has loaded it, that would only cost time."""
    is_loaded = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_loaded else nullcontext()


class Float64(TorchFunctionMode):
    """Overrides the precision and the device that code asks for, and numbers its random draws."""

    def __init__(self, draws: Callable[[ops.Draw], Tensor] = lambda draw: draw([0])) -> None:
        super().__init__()
        self._draws = draws
        self._drawn = 0
        self._as_double = False
        self._twins = WeakTensorKeyDictionary()

    @contextmanager
    def active(self, *, as_double: bool = False) -> Iterator[None]:
        """`as_double` is for code that was written for float64, and needs no disguise."""
        self._as_double, disguise = as_double, nullcontext() if as_double else told_float32()
        with float64_by_default(), _uncompiled(), torch.random.fork_rng(devices=[]), disguise, self:
            yield

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._as_double and (told := told_type(func, args, kwargs)):
            return told
        if torch.is_inference_mode_enabled():
            # Its tensors do not count their writes.
            with torch.inference_mode(False), torch.no_grad():
                return self.__torch_function__(func, types, args, kwargs)
        kinds = (Tensor, torch.dtype, torch.device, str)
        args, kwargs = map_leaves((args, kwargs or {}), kinds, self._wide)
        if kwargs.get("out") is None:  # as torch's own `norm` passes it
            kwargs.pop("out", None)
        for position, names in enumerate(_OPERANDS):
            if len(args) == position and isinstance(func, _BUILT_IN):
                args += tuple(kwargs.pop(name) for name in names if name in kwargs)
        name = name_of(func)
        if name in ("cpu", "cuda"):
            return args[0]
        if name in ("detach", "data"):
            func = alias
        if func in _NARROWING or (name == "type" and _names_float(args[1:])):
            func, args, kwargs = Tensor.double, args[:1], {}
        if name in SEEDED:
            with self:
                if (result := SEEDED[name](self._source, *args, **kwargs)) is not None:
                    return result
        return self.apply(func, args, kwargs)

    def apply(self, func: Any, args: Any, kwargs: Any) -> Any:
        return compute(func, args, kwargs)

    def draw(self, draw: ops.Draw, like: Tensor | None) -> Tensor:
        return self._draws(draw)

    def _source(self, like: Tensor | Sequence[int], normal: bool) -> Tensor:
        with torch._C.DisableTorchFunction():
            shape, model = (like.shape, like) if isinstance(like, Tensor) else (like, None)
            self._drawn += 1
            return self.draw(
                ops.Draw(self._drawn - 1, tuple(shape), None, torch.float64, normal), model
            )

    def _wide(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            # One twin for each tensor, so that a write to it lasts.
            if value.dtype in _NARROW and value not in self._twins:
                self._twins[value] = value.double()
            return self._twins[value] if value.dtype in _NARROW else value
        if isinstance(value, torch.dtype):
            return torch.float64 if value in _NARROW else value
        if isinstance(value, torch.device) or value.startswith("cuda"):
            return torch.device("cpu")
        return value


def alias(x: Tensor) -> Tensor:
    """Stands for `detach` and `data`, which hide what they are a view of."""
    return x[...]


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
