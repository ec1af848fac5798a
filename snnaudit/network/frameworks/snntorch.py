"""snnTorch: one call is one step on [B, ...], and the reset lands a step late."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from snnaudit.network.frameworks.adapter import (
    Adapter,
    carried,
    comparison,
    constant,
    lineage,
    stock_class,
)
from snnaudit.network.neuron import Dynamics, Neuron

NAME = "snnTorch"
RESETS = ("subtract", "zero", "none")
"""By `reset_mechanism_val`."""

# Each class's state, in the order of its arguments.
_STATES = {
    "Leaky": ("mem",),
    "Lapicque": ("mem",),
    "Synaptic": ("syn", "mem"),
    "RLeaky": ("spk", "mem"),
    "RSynaptic": ("spk", "syn", "mem"),
}
_UPDATES = dict(zip(("_base_sub", "_base_zero", "_base_int"), RESETS, strict=True))


class SnnTorch(Adapter):
    framework = NAME

    def __init__(self, module: nn.Module, dynamics: Dynamics, states: tuple[str, ...]) -> None:
        super().__init__(module, dynamics)
        self.states = states
        self.neuron = Neuron(dynamics)

    def __call__(self, input_: Tensor, *given: Any, **named: Any) -> Any:
        module = self.module
        passed = dict(zip(self.states, given, strict=False)) | named
        state = {}
        for name in self.states:
            value = passed.get(name)
            value = value if isinstance(value, Tensor) else getattr(module, name, None)
            state[name] = carried(value, input_.shape)
        if "spk" in state:
            before = torch.zeros_like(input_) if state["spk"] is None else state["spk"]
            input_ = input_ + module.recurrent(before)
        spikes, membrane, current = self.neuron(input_, state["mem"], state.get("syn"))
        after = {"spk": spikes, "syn": current, "mem": membrane}
        for name in self.states:
            setattr(module, name, after[name])
        if module.init_hidden and not module.output:
            return spikes
        return spikes, *(after[name] for name in self.states if name != "spk")


def adapt(module: Any) -> Adapter | None:
    kind = stock_class(module, "snntorch")
    if kind not in _STATES or module.state_quant or module.inhibition:
        return None
    states = _STATES[kind]
    stored = reset = RESETS[int(module.reset_mechanism_val)]
    if hasattr(module, "state_function"):
        # From 0.8 on the constructor picks the update, whatever is stored later.
        reset = _UPDATES.get(module.state_function.__name__, "")
    elif "spk" in states or (kind == "Synaptic" and module.init_hidden):
        return None  # Up to 0.7 these follow equations of their own.
    early = not getattr(module, "reset_delay", True)
    fires = comparison(module.spike_grad, "snntorch", ">")
    if not fires or not reset or (early and (stored != reset or kind == "RSynaptic")):
        return None

    decay, gain = module.beta.clamp(0, 1), 1.0
    if kind == "Lapicque":
        decay = 1 - module.time_step / (module.R * module.C)
        gain = module.time_step / module.C
    dynamics = Dynamics(
        decay=constant(decay),
        gain=constant(gain),
        current_decay=constant(module.alpha.clamp(0, 1)) if "syn" in states else None,
        threshold=constant(module.threshold),
        fires=fires,
        spike_size=constant(getattr(module, "graded_spikes_factor", 1.0)),
        reset="subtract" if reset == "subtract" else "value" if reset == "zero" else "none",
        reset_timing=_timing(module, kind, reset),
        resets_early=early and reset != "none",
    )
    return SnnTorch(module, dynamics, states)


def _timing(module: Any, kind: str, reset: str) -> Literal["now", "before_leak", "after_input"]:
    if reset == "none":
        return "now"
    if kind != "Leaky":
        return "after_input"
    if hasattr(module, "state_function"):
        before = reset == "zero"
    elif module.init_hidden:  # 0.6 changed the zero reset, and added graded spikes
        before = reset == "zero" and hasattr(module, "graded_spikes_factor")
    else:
        before = reset == "subtract"
    return "before_leak" if before else "after_input"


def reset(module: Any) -> None:
    if "snntorch._neurons.neurons.SpikingNeuron" not in lineage(module):
        return
    for name in ("spk", "syn", "syn_exc", "syn_inh", "mem"):
        if isinstance(getattr(module, name, None), Tensor):
            # Up to 0.7, fresh state is a tensor of a class of its own.
            is_old = name not in module._buffers and hasattr(module, "init_leaky")
            setattr(module, name, module.init_leaky() if is_old else torch.zeros(0))
