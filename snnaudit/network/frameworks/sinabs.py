"""Sinabs: all steps at once on [B, T, ...], or on [B·T, ...] in the Squeeze layers."""

from typing import Any

import torch
from torch import Tensor

from snnaudit.network.frameworks.adapter import Adapter, carried, constant, lineage, stock_class
from snnaudit.network.neuron import Dynamics, Neuron

NAME = "Sinabs"
_FIRING: dict[str, Any] = {"MultiSpike": "floor", "MaxSpike": "floor", "SingleSpike": ">="}


class Sinabs(Adapter):
    framework = NAME
    takes_sequence = True

    def steps(self, x: Tensor) -> int:
        if not hasattr(self.module, "num_timesteps"):
            return x.shape[1]
        fixed = self.module.num_timesteps
        return fixed if fixed > 0 else x.shape[0] // self.module.batch_size

    def __call__(self, input_data: Tensor) -> Tensor:
        module, steps = self.module, self.steps(input_data)
        squeezed = hasattr(module, "num_timesteps")
        x = input_data.unflatten(0, (-1, steps)) if squeezed else input_data
        shape = (x.shape[0], *x.shape[2:])
        v, i = (carried(getattr(module, name, None), shape) for name in ("v_mem", "i_syn"))
        i = None if i is None else self.undecayed(i)
        if steps == 1 or hasattr(module, "rec_connect"):
            outputs: list[Tensor] = []
            for now in x.unbind(1):
                if outputs:
                    now = now + module.rec_connect(outputs[-1]).reshape(shape)
                spikes, v, i = Neuron(self.dynamics)(now, v, i)
                outputs.append(self._output(spikes, v))
            output = torch.stack(outputs, 1)
        else:
            spikes, v, i = Neuron(self.dynamics, steps)(x.transpose(0, 1), v, i)
            output = self._output(spikes, v).transpose(0, 1)
            v, i = (None if history is None else history[-1] for history in (v, i))
        module.v_mem, module.i_syn = v, None if i is None else self.decayed(i)
        return output.flatten(0, 1) if squeezed else output.contiguous()

    def _output(self, spikes: Tensor, membrane: Any) -> Tensor:
        return membrane if self.dynamics.fires == "never" else spikes


def adapt(module: Any) -> Adapter | None:
    kind = (stock_class(module, "sinabs") or "").removesuffix("Squeeze").removesuffix("Recurrent")
    if kind not in ("IAF", "LIF", "ExpLeak") or module.record_states:
        return None
    rules = _rules(module)
    if rules is None:
        return None
    decay = 1.0 if kind == "IAF" else _decay(module, "mem")
    current_decay = _decay(module, "syn")
    gain = 1 - decay if module.norm_input else 1.0
    dynamics = Dynamics(
        decay=decay,
        # Sinabs decays the current after adding the input, which scales the input.
        gain=gain if current_decay is None else gain * current_decay,
        current_decay=current_decay,
        floor=None if module.min_v_mem is None else constant(module.min_v_mem),
        **rules,
    )
    return Sinabs(module, dynamics)


def _decay(module: Any, part: str) -> Any:
    value = getattr(module, f"alpha_{part}" if module.train_alphas else f"tau_{part}")
    if value is None:
        return None
    return constant(value if module.train_alphas else torch.exp(-1 / value))


def _rules(module: Any) -> dict[str, Any] | None:
    """The firing and reset fields of `Dynamics`."""
    if module.spike_fn is None:
        # With a floor, the output is the membrane before it.
        return {"fires": "never", "reset": "none"} if module.min_v_mem is None else None
    fire, reset = _stock_name(module.spike_fn), _stock_name(module.reset_fn)
    subtracts = (
        reset == "MembraneSubtract" and getattr(module.reset_fn, "subtract_value", None) is None
    )
    # Any other reset value is added at every step, fired or not.
    zeroes = reset == "MembraneReset" and module.reset_fn.reset_value == 0
    if fire not in _FIRING or not (subtracts or zeroes):
        return None
    return {
        "threshold": constant(module.spike_threshold),
        "fires": _FIRING[fire],
        "max_spikes": getattr(module.spike_fn, "max_num_spikes_per_bin", None),
        "reset": "subtract" if subtracts else "value",
    }


def _stock_name(rule: Any) -> str:
    """A rule is a class or an instance of one."""
    name = getattr(rule, "__name__", type(rule).__name__)
    return name if rule.__module__.startswith("sinabs.") else ""


def reset(module: Any) -> None:
    # `reset_states` would keep the old batch size.
    if "sinabs.layers.stateful_layer.StatefulLayer" in lineage(module):
        for name, _ in list(module.named_buffers(recurse=False)):
            setattr(module, name, torch.zeros(0))
