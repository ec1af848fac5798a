"""What the frameworks' adapters share."""

from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from snnaudit.discovery import modules_with
from snnaudit.network.neuron import Constant, Dynamics

Forward = Callable[..., Any]

# A subclass that defines only these still computes what its framework's class does.
_HARMLESS = {"__init__", "__repr__", "__str__", "extra_repr", "supported_backends"}


class Adapter:
    """Stands for one neuron module's `forward`: the same arguments, results and hidden state."""

    framework: ClassVar[str]
    takes_sequence = False
    """Whether the input has a time axis."""

    def __init__(self, module: Any, dynamics: Dynamics) -> None:
        self.module = module
        self.dynamics = dynamics
        self._currents: dict[int, tuple[Tensor, Tensor]] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    def steps(self, x: Tensor) -> int:
        """How many time steps a call on `x` covers."""
        return 1

    def output(self, result: Any) -> Tensor:
        """The layer's output, from what a call returned."""
        return result[0] if isinstance(result, tuple) else result

    def decayed(self, current: Tensor) -> Tensor:
        """The current as Norse and Sinabs store it, which is after its decay."""
        stored = current * self.dynamics.current_decay  # type: ignore[operator]
        self._currents[id(stored)] = stored, current
        return stored

    def undecayed(self, stored: Tensor) -> Tensor:
        """The inverse of `decayed`, giving the very same tensor back where there was one."""
        if id(stored) in self._currents:
            return self._currents[id(stored)][1]
        decay: Any = self.dynamics.current_decay
        return stored / (decay + (decay == 0))


def lineage(thing: object) -> list[str]:
    """The qualified names of an object's class and of that class's bases."""
    return [f"{kind.__module__}.{kind.__name__}" for kind in type(thing).__mro__]


@cache
def known_frameworks() -> dict[str, ModuleType]:
    """The files here that have `NAME` and `adapt`. Each is named after its framework's package."""
    modules = modules_with(__package__, "NAME", "adapt")
    return {module.__name__.rpartition(".")[2]: module for module in modules}


def framework_named(origin: str) -> str | None:
    """The framework that a class of this qualified name belongs to."""
    framework = known_frameworks().get(origin.partition(".")[0])
    return framework.NAME if framework else None


def framework_of(module: object) -> str | None:
    return next(filter(None, map(framework_named, lineage(module))), None)


def stock_class(module: object, package: str) -> str | None:
    """The name of the package's class that `module` is, unless a subclass alters its methods."""
    if not any(kind.__module__.partition(".")[0] == package for kind in type(module).__mro__):
        return None
    overridden: set[str] = set()
    for kind in type(module).__mro__:
        if kind.__module__.partition(".")[0] == package:
            altered = any(hasattr(kind, name) for name in overridden - _HARMLESS)
            return None if altered else kind.__name__
        overridden |= {
            name
            for name, member in vars(kind).items()
            if callable(member) or isinstance(member, property | staticmethod)
        }
    return None


def constant(value: Any) -> Constant:
    """A plain number if all neurons share it, else a tensor without a batch axis."""
    if not isinstance(value, Tensor):
        return float(value)
    value = value.detach()
    first = value.flatten()[0]
    if bool((value == first).all()):
        return float(first)
    while value.shape[0] == 1:
        value = value[0]
    return value


def comparison(fire: Any, package: str, stock: Literal[">", ">="]) -> Literal[">", ">="] | None:
    """How a surrogate function compares v − θ with 0. A user's own is tried out."""
    if getattr(fire, "__module__", "").partition(".")[0] == package:
        return stock if getattr(fire, "spiking", True) else None
    if not callable(fire):
        return None
    spikes = fire(torch.tensor([-3.0, -1e-6, 0.0, 1e-6, 3.0])).tolist()
    return ">" if spikes == [0, 0, 0, 1, 1] else ">=" if spikes == [0, 0, 1, 1, 1] else None


def carried(state: Any, shape: Sequence[int]) -> Tensor | None:
    """The stored state, or None where its shape tells the framework to start afresh."""
    return state if isinstance(state, Tensor) and tuple(state.shape) == tuple(shape) else None
