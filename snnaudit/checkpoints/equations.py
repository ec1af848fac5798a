"""Check the equation that a card states for a hand-written neuron class against the class."""

from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints.answers import Answers
from snnaudit.errors import SnnauditError
from snnaudit.network.frameworks.handwritten import Handwritten, Statement, declare
from snnaudit.network.precision import Float64, float64_copy
from snnaudit.schema.card import Equation

_RETURNS = (("spikes",), ("spikes", "membrane"), ("membrane", "spikes"))
_STEPS = 12


def declare_equations(network: nn.Module, answers: Answers) -> None:
    for kind, fields in answers.table("neurons").items():
        equation = Equation(**fields)
        layers = {n: m for n, m in network.named_modules() if type(m).__name__ == kind}
        where = f"{answers.card_name}: [neurons.{kind}]"
        if not layers:
            raise SnnauditError(
                f"{where} names a class that the model does not use. Check its spelling."
            )
        for name, layer in layers.items():
            steps = answers["timesteps"] if equation.time != "step" else None
            try:
                declare(layer, _checked(layer, equation, steps or _STEPS))
            except _Differs as error:
                raise SnnauditError(
                    f"{where} is not the equation of '{name}': {error}. Correct it, or remove it "
                    "to audit the model without reaching its neurons."
                ) from error


class _Differs(Exception):
    pass


def _checked(layer: nn.Module, equation: Equation, steps: int) -> Statement:
    faults = []
    for returns in _RETURNS if equation.time == "step" else _RETURNS[:1]:
        statement = Statement(equation, returns)
        original = float64_copy(layer)
        try:
            ours = Handwritten(float64_copy(layer), statement)
            x = _inputs(ours, steps)
            with Float64().active():
                expected, found = (_run(run, x, ours) for run in (original, ours))
        except Exception as error:  # The class may not be called in this way.
            faults.append(f"trying it raises {type(error).__name__}: {error}")
            continue
        if expected.shape == found.shape and torch.equal(expected, found):
            return statement
        faults.insert(0, "on random input their spikes differ")
    raise _Differs(faults[0])


def _inputs(adapter: Handwritten, steps: int) -> Tensor:
    """[T, B, ...] around the threshold. The first image starts exactly on it, to test ties."""
    dynamics = adapter.dynamics
    shapes = [value.shape for value in vars(dynamics).values() if isinstance(value, Tensor)]
    shape = torch.broadcast_shapes(*shapes) if shapes else (4, 4, 4)
    seeded = torch.Generator().manual_seed(0)
    x = torch.randn(steps, 64, *shape, generator=seeded, dtype=torch.float64) + 0.5
    x[0, 0] = 1
    return x * dynamics.threshold / dynamics.gain


def _run(layer: Any, x: Tensor, adapter: Handwritten) -> Tensor:
    if adapter.time_dim is not None:
        return layer(x.movedim(0, adapter.time_dim).contiguous().clone())
    if "membrane" not in adapter.returns:
        return torch.stack([layer(now.clone()).clone() for now in x])
    spikes, membrane = [], torch.zeros_like(x[0])
    for now in x:
        result = dict(zip(adapter.returns, layer(now.clone(), membrane), strict=True))
        spikes.append(result["spikes"].clone())
        membrane = result["membrane"]
    return torch.stack(spikes)
