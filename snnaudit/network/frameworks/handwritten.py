"""A neuron class of the user's own, whose equation the card states."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from torch import Tensor, nn

from snnaudit.network.frameworks.adapter import Adapter, carried, constant
from snnaudit.network.neuron import Dynamics, Neuron
from snnaudit.schema.card import Equation

_TIME_DIMS = {"time-first": 0, "batch-first": 1, "time-last": -1}
_CONSTANTS = {"decay", "gain", "current_decay", "threshold", "reset_value", "initial"}


@dataclass(frozen=True)
class Statement:
    equation: Equation
    returns: tuple[str, ...] = ("spikes",)
    """With "membrane" too, the class is called as `layer(x, membrane)`."""


def declare(module: nn.Module, statement: Statement) -> None:
    """Attach the statement to the module, so that copies have it too."""
    vars(module)["_snnaudit_statement"] = statement


class Handwritten(Adapter):
    framework = "hand-written"

    def __init__(self, module: nn.Module, statement: Statement) -> None:
        fields = statement.equation.model_dump(exclude={"time"}, exclude_none=True)
        for name in _CONSTANTS & fields.keys():
            if isinstance(fields[name], str):
                fields[name] = constant(attrgetter(fields[name])(module))
        super().__init__(module, Dynamics(**fields))
        self.returns = statement.returns
        self.time_dim = _TIME_DIMS.get(statement.equation.time)
        self.takes_sequence = self.time_dim is not None

    def steps(self, x: Tensor) -> int:
        return 1 if self.time_dim is None else x.shape[self.time_dim]

    def output(self, result: Any) -> Tensor:
        return result[self.returns.index("spikes")] if isinstance(result, tuple) else result

    def __call__(self, x: Tensor, membrane: Any = None) -> Any:
        if self.time_dim is not None:
            spikes = Neuron(self.dynamics, self.steps(x))(x.movedim(self.time_dim, 0)).spikes
            return spikes.movedim(0, self.time_dim).contiguous()
        if "membrane" in self.returns:
            firing = Neuron(self.dynamics)(x, carried(membrane, x.shape))
            return tuple(getattr(firing, name) for name in self.returns)
        state = vars(self.module).get("_snnaudit_state", (None, None))
        firing = Neuron(self.dynamics)(x, *(carried(part, x.shape) for part in state))
        vars(self.module)["_snnaudit_state"] = firing[1:]
        return firing.spikes


def adapt(module: nn.Module) -> Adapter | None:
    statement = vars(module).get("_snnaudit_statement")
    return None if statement is None else Handwritten(module, statement)
