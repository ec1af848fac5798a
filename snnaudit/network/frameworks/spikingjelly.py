"""SpikingJelly: one step on [B, ...], or all on [T, B, ...]; the membrane stays in the module."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from snnaudit.network.frameworks.adapter import (
    Adapter,
    carried,
    comparison,
    constant,
    lineage,
    stock_class,
)
from snnaudit.network.neuron import Dynamics, Neuron

NAME = "SpikingJelly"
_BACKEND_CHECKS = {
    "spikingjelly.activation_based.base": "check_backend_library",
    "spikingjelly.clock_driven.neuron": "check_backend",
}


class SpikingJelly(Adapter):
    framework = NAME

    def __init__(self, module: Any, dynamics: Dynamics) -> None:
        super().__init__(module, dynamics)
        # Before `step_mode`, the class said it.
        old = (stock_class(module, "spikingjelly") or "").startswith("MultiStep")
        self.takes_sequence = old or getattr(module, "step_mode", "s") == "m"

    def steps(self, x: Tensor) -> int:
        return x.shape[0] if self.takes_sequence else 1

    def __call__(self, x: Tensor) -> Tensor:
        module = self.module
        v = carried(module.v, x.shape[1:] if self.takes_sequence else x.shape)
        spikes, membrane, _ = Neuron(self.dynamics, self.steps(x))(x, v)
        assert membrane is not None
        if self.takes_sequence:
            module.v, module.v_seq = membrane[-1], membrane
            return spikes
        module.v = membrane
        if getattr(module, "store_v_seq", False):
            earlier = [] if v is None or module.v_seq is None else [module.v_seq]
            module.v_seq = torch.cat([*earlier, membrane[None]])
        return spikes


def adapt(module: Any) -> Adapter | None:
    kind = (stock_class(module, "spikingjelly") or "").removeprefix("MultiStep")
    if kind not in ("IFNode", "LIFNode", "ParametricLIFNode"):
        return None
    fires = comparison(module.surrogate_function, "spikingjelly", ">=")
    if not fires or getattr(module, "_neuron_precision", None) is not None:
        return None
    leak: Any = 0.0
    if kind != "IFNode":
        leak = constant(1 / module.tau if kind == "LIFNode" else module.w.sigmoid())
    rest = constant(0.0 if module.v_reset is None else module.v_reset)
    threshold = constant(module.v_threshold)
    # An infinite threshold is the usual way to read out a membrane.
    silent = isinstance(threshold, float) and math.isinf(threshold)
    dynamics = Dynamics(
        decay=1 - leak,
        gain=leak if kind != "IFNode" and getattr(module, "decay_input", True) else 1.0,
        drift=constant(leak * rest),
        threshold=1.0 if silent else threshold,
        fires="never" if silent else fires,
        reset="none" if silent else "subtract" if module.v_reset is None else "value",
        reset_value=rest,
        initial=rest,
    )
    return SpikingJelly(module, dynamics)


def reset(module: Any) -> None:
    if any(name.startswith("spikingjelly.") and "MemoryModule" in name for name in lineage(module)):
        module.reset()
        if getattr(module, "backend", "torch") == "cupy":
            module.backend = "torch"


@contextmanager
def without_cupy() -> Iterator[None]:
    """Let the old versions build neurons that ask for CuPy. `reset` moves those to torch."""
    checks = [
        (module, name, getattr(module, name))
        for path, name in _BACKEND_CHECKS.items()
        if (module := sys.modules.get(path)) and hasattr(module, name)
    ]
    for module, name, _ in checks:
        setattr(module, name, lambda backend: None)
    try:
        yield
    finally:
        for module, name, check in checks:
            setattr(module, name, check)
