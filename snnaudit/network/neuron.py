"""One parametrised neuron for every framework."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import handle_torch_function, has_torch_function_unary

Constant = float | Tensor
"""A number, or a tensor that broadcasts against one image's neurons."""

Fire = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False, kw_only=True)
class Dynamics:
    """One step, with input x, current i, membrane v and spike count s:

        i ← current_decay·i + x         (i = x without a current)
        v ← decay·v + gain·i + drift
        s ← v > θ,  v ≥ θ,  floor(v/θ) or round(v/θ), within 0…max_spikes
        v ← reset_value where s > 0,  or  v − s·θ
        v ← max(v, floor)

    The output is s·spike_size. A late reset acts at the next step instead, on the spikes that
    the stored v implies: `before_leak` on that v, `after_input` on the newly charged one.
    """

    decay: Constant = 1.0
    gain: Constant = 1.0
    drift: Constant = 0.0
    current_decay: Constant | None = None
    threshold: Constant = 1.0
    fires: Literal[">", ">=", "floor", "round", "never"] = ">="
    max_spikes: int | None = None
    spike_size: Constant = 1.0
    reset: Literal["value", "subtract", "none"] = "value"
    reset_value: Constant = 0.0
    reset_timing: Literal["now", "before_leak", "after_input"] = "now"
    resets_early: bool = False
    """With a late reset, also settle the difference at once (snnTorch's `reset_delay=False`)."""
    floor: Constant | None = None
    initial: Constant = 0.0

    @property
    def rest(self) -> Constant:
        """Where a spike leaves the membrane, if it is at the threshold and resets."""
        return self.reset_value if self.reset == "value" else 0.0

    def count_spikes(self, v: Tensor) -> Tensor:
        if self.fires == "never":
            return torch.zeros_like(v)
        if self.fires in (">", ">="):
            return (v > self.threshold if self.fires == ">" else v >= self.threshold).to(v.dtype)
        whole = torch.floor if self.fires == "floor" else torch.round
        return whole((v / self.threshold).clamp(0, self.max_spikes))

    def step(
        self, x: Tensor, v: Tensor, i: Tensor | None, fire: Fire | None = None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return (output, v, i). Training passes a `fire` with a surrogate gradient."""
        fire = fire or self.count_spikes
        if self.current_decay is not None:
            x = i = x if i is None else self.current_decay * i + x
        owed = None if self.reset_timing == "now" else fire(v)
        if owed is not None and self.reset_timing == "before_leak":
            v = self._reset(v, owed)
        v = self.decay * v + self.gain * x + self.drift
        if owed is not None and self.reset_timing == "after_input":
            v = self._reset(v, owed)
        spikes = fire(v)
        if owed is None:
            v = self._reset(v, spikes)
        elif self.resets_early:
            v = self._reset(v, spikes - owed)
        if self.floor is not None:
            v = v.clamp(min=self.floor)
        return spikes * self.spike_size, v, i

    def _reset(self, v: Tensor, spikes: Tensor) -> Tensor:
        if self.reset == "subtract":
            return v - spikes * self.threshold
        if self.reset == "none":
            return v
        fired = spikes if self.fires in (">", ">=") else spikes.clamp(max=1)
        return v * (1 - fired) + fired * self.reset_value


class Firing(NamedTuple):
    """A neuron layer's values at every step, each shaped like its input."""

    spikes: Tensor
    membrane: Tensor | None
    current: Tensor | None


@dataclass(frozen=True, eq=False)
class Neuron:
    """A graph leaf: `steps` steps of one population.

    Time is the slowest part of the input's first axis, so [T, B, ...] and [T·B, ...] both do.
    With `steps=1` the input has no time axis. `v` and `i` are the state before the first step;
    None means fresh.
    """

    dynamics: Dynamics
    steps: int = 1
    keeps_state: bool = True
    """Whether anything reads the membrane or the current."""

    def __call__(self, x: Tensor, v: Tensor | None = None, i: Tensor | None = None) -> Firing:
        # This makes the whole call one operation to a recorder.
        if has_torch_function_unary(x):
            return handle_torch_function(self, (x,), x, v, i)
        return self.run(x, v, i)

    def run(self, x: Tensor, v: Tensor | None, i: Tensor | None) -> Firing:
        spikes, membranes, currents = [], [], []
        for now in x.chunk(self.steps):
            if v is None:
                v = torch.zeros_like(now) + self.dynamics.initial
            fired, v, i = self.dynamics.step(now, v, i)
            spikes.append(fired)
            if self.keeps_state:
                membranes.append(v)
                currents += [] if i is None else [i]
        return Firing(torch.cat(spikes), _joined(membranes), _joined(currents))


def _joined(steps: list[Tensor]) -> Tensor | None:
    return torch.cat(steps) if steps else None


class NeuronLayer(nn.Module):
    """The base of snnaudit's own neuron modules: all steps at once, from a fresh state.

    Capture calls this class's `forward`, so a subclass may override it with a training form.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def dynamics(self) -> Dynamics:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return Neuron(self.dynamics(), self.steps, keeps_state=False)(x).spikes


class NeuronCell(nn.Module):
    """One step of neurons with fixed dynamics. The caller hands each result to the next call."""

    def __init__(self, dynamics: Dynamics) -> None:
        super().__init__()
        self._numbers = {k: v for k, v in vars(dynamics).items() if not isinstance(v, Tensor)}
        for name in vars(dynamics).keys() - self._numbers.keys():
            self.register_buffer(name, getattr(dynamics, name))

    def dynamics(self) -> Dynamics:
        tensors: dict[str, Any] = dict(self.named_buffers())
        return Dynamics(**self._numbers, **tensors)

    def forward(self, x: Tensor, before: Firing | None = None) -> Firing:
        return Neuron(self.dynamics())(x, *(before[1:] if before else ()))
