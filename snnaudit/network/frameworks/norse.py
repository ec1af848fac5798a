"""Norse: `output, state = layer(x, state)`; cells take [B, ...], and the rest [T, B, ...]."""

import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from snnaudit.network.frameworks.adapter import Adapter, constant, stock_class
from snnaudit.network.neuron import Dynamics, Neuron

NAME = "Norse"
_CELLS = {"LIFCell", "LIFRecurrentCell", "LIFBoxCell", "IAFCell"}
_CELLS |= {"LICell", "LILinearCell", "LIBoxCell"}
_SEQUENCES = {"LIF", "LIFRecurrent", "IAF", "LI"}
_STEP_FUNCTIONS = {"heaviside", "super", "triangle", "tanh", "circ", "heavi_erfc"}


class State(NamedTuple):
    """The fields of all of Norse's state tuples."""

    z: Any
    v: Any
    i: Any


class Cell(Adapter):
    framework = NAME

    def __call__(self, input_tensor: Tensor, state: Any = None) -> tuple[Tensor, State]:
        return self._advance(self._weighted(input_tensor), state, steps=1)

    def _weighted(self, x: Tensor) -> Tensor:
        weights = getattr(self.module, "input_weights", None)
        return x if weights is None else functional.linear(x, weights)

    def _advance(self, x: Tensor, state: Any, steps: int) -> tuple[Tensor, State]:
        v, i = getattr(state, "v", None), getattr(state, "i", None)
        if state is not None and hasattr(self.module, "recurrent_weights"):
            x = x + functional.linear(state.z, self.module.recurrent_weights)
        spikes, v, i = Neuron(self.dynamics, steps)(x, v, None if i is None else self.undecayed(i))
        output: Any = v if self.dynamics.fires == "never" else spikes
        return output, State(spikes, v, None if i is None else self.decayed(i))


class Sequence(Cell):
    takes_sequence = True

    def steps(self, x: Tensor) -> int:
        return x.shape[0]

    def __call__(self, input_tensor: Tensor, state: Any = None) -> tuple[Tensor, State]:
        x = self._weighted(input_tensor)
        if hasattr(self.module, "recurrent_weights"):
            states = []
            for now in x.unbind():
                state = self._advance(now, state, steps=1)[1]
                states.append(state)
            history = State(*map(torch.stack, zip(*states, strict=True)))
            output = history.z
        else:
            output, history = self._advance(x, state, self.steps(x))
        if self.module.record_states:
            return output, history
        return output, State(*(None if field is None else field[-1] for field in history))


def adapt(module: Any) -> Adapter | None:
    kind = stock_class(module, "norse")
    if kind not in _CELLS | _SEQUENCES:
        return None
    if getattr(sys.modules.get("norse"), "__version__", "").startswith(("0.", "1.0")):
        return None  # These add the input after the membrane's update.
    p = module.p
    reset = getattr(getattr(p, "reset_method", None), "__name__", "reset_value")
    spiking = hasattr(p, "v_th")
    if spiking and (p.method not in _STEP_FUNCTIONS or reset not in _RESETS):
        return None
    leaky = hasattr(p, "tau_mem_inv")
    leak = _rate(module.dt, p.tau_mem_inv) if leaky else 0.0
    rest = constant(p.v_leak if leaky else p.v_reset)
    dynamics = Dynamics(
        decay=1 - leak,
        gain=leak if leaky else 1.0,
        drift=constant(leak * rest),
        current_decay=1 - _rate(module.dt, p.tau_syn_inv) if hasattr(p, "tau_syn_inv") else None,
        threshold=constant(p.v_th) if spiking else 1.0,
        fires=">" if spiking else "never",
        reset=_RESETS[reset] if spiking else "none",
        reset_value=constant(p.v_reset) if spiking else 0.0,
        initial=rest,
    )
    return (Cell if kind in _CELLS else Sequence)(module, dynamics)


_RESETS: dict[str, Any] = {"reset_value": "value", "reset_subtract": "subtract"}


def _rate(dt: float, inverse_tau: Any) -> Any:
    """Multiplied in the constant's own precision, since `.double()` does not reach `p`."""
    rate = dt * inverse_tau
    return constant(rate.double() if isinstance(rate, Tensor) else rate)
