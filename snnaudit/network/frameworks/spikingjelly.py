"""SpikingJelly: one step on [B, ...], or all on [T, B, ...]; the membrane stays in the module."""

import math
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


class SpikingJelly(Adapter):
    framework = "SpikingJelly"

    @property
    def _multi_step(self) -> bool:
        # Before `step_mode`, the class said it.
        old = (stock_class(self.module, "spikingjelly") or "").startswith("MultiStep")
        return old or getattr(self.module, "step_mode", "s") == "m"

    def steps(self, x: Tensor) -> int:
        return x.shape[0] if self._multi_step else 1

    def __call__(self, x: Tensor) -> Tensor:
        module = self.module
        v = carried(module.v, x.shape[1:] if self._multi_step else x.shape)
        spikes, membrane, _ = Neuron(self.dynamics, self.steps(x))(x, v)
        assert membrane is not None
        if self._multi_step:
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
