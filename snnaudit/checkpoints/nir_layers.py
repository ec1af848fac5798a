"""Each kind of NIR node as a torch module, and the settings that NIR leaves open."""

from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.weights import refuse_non_finite
from snnaudit.errors import SnnauditError
from snnaudit.files import validate
from snnaudit.network.frameworks.adapter import constant
from snnaudit.network.neuron import Dynamics, NeuronCell
from snnaudit.schema.record import Record

NEURONS = ("IF", "LIF", "CubaLIF", "I", "LI", "CubaLI")


class Settings(Record):
    """What NIR's continuous-time equations leave open."""

    dt: PositiveFloat
    reset: Literal["value", "subtract"]
    fires: Literal[">", ">=", "floor"]
    leak: Literal["euler", "exponential"]
    reset_timing: Literal["now", "before_leak", "after_input"]
    max_spikes: PositiveInt | None = None
    floor: float | None = None


def kind(node: Any) -> str:
    return type(node).__name__


def settle(answers: Answers) -> Settings | None:
    answers.require(
        "settings.dt",
        "the exporter's time step: 1e-4 for snnTorch and SpikingJelly, 1 for Sinabs",
    )
    answers.require(
        "settings.reset", 'after a spike: "subtract" the threshold, or go to the reset "value"'
    )
    answers.assume("settings.fires", ">", 'as NIR defines it; "floor" is Sinabs\' multi-spike')
    answers.assume("settings.leak", "euler", 'as in the NIR paper; Sinabs\' is "exponential"')
    answers.assume("settings.reset_timing", "now", "as NIR defines it; snnTorch resets a step late")
    if answers["settings.dt"] is None or answers["settings.reset"] is None:
        return None
    return validate(Settings, answers.table("settings"), f"{answers.card_name}, [settings]")


class _Scale(nn.Module):
    scale: Tensor

    def __init__(self, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale


def make_layer(node: Any, settings: Settings, where: str) -> nn.Module:
    name = kind(node)
    if name in ("Input", "Output", "Identity"):
        return nn.Identity()
    if name in NEURONS:
        return NeuronCell(_dynamics(node, settings, where))
    if name == "Scale":
        return _Scale(torch.tensor(node.scale).float())
    if name == "Flatten":  # NIR counts axes without the batch.
        return nn.Flatten(*(int(dim) + (int(dim) >= 0) for dim in (node.start_dim, node.end_dim)))
    if name in ("SumPool2d", "AvgPool2d"):
        kernel, stride, padding = map(_whole, (node.kernel_size, node.stride, node.padding))
        return nn.AvgPool2d(
            kernel, stride, padding, divisor_override=1 if name == "SumPool2d" else None
        )
    if name not in ("Affine", "Linear", "Conv1d", "Conv2d"):
        raise SnnauditError(
            f"{where} is a {name}, which snnaudit cannot run. Audit the weights with --source."
        )
    weight, bias = torch.tensor(node.weight).float(), getattr(node, "bias", None)
    layer: Any
    if name in ("Affine", "Linear"):
        layer = nn.Linear(1, 1, bias=False)
    else:
        geometry = map(_whole, (node.stride, node.padding, node.dilation, node.groups))
        channels = weight.shape[1] * int(node.groups), weight.shape[0]
        layer = getattr(nn, name)(*channels, weight.shape[2:], *geometry, bias=False)
    layer.weight = nn.Parameter(weight)
    layer.bias = None if bias is None else nn.Parameter(torch.tensor(bias).float())
    return layer


def _whole(value: Any) -> Any:
    plain = value.tolist() if hasattr(value, "tolist") else value
    return tuple(plain) if isinstance(plain, list) else plain


def _dynamics(node: Any, settings: Settings, where: str) -> Dynamics:
    def field(name: str, default: float = 0.0) -> Tensor:
        return torch.tensor(getattr(node, name, default), dtype=torch.float64)

    def leak(tau: str) -> Tensor:
        if (field(tau) < 0).any():
            raise SnnauditError(f"{where} has a negative time constant. Export the graph again.")
        steps = settings.dt / field(tau)
        if settings.leak == "exponential":
            return 1 - torch.exp(-steps)
        if (steps > 1 + 1e-6).any():
            raise SnnauditError(
                f"{where} has a time constant of {float(field(tau).min()):g}, shorter than "
                f"dt = {settings.dt:g}. Set dt to the exporter's time step."
            )
        return steps.clamp(max=1)

    name, spiking = kind(node), kind(node).endswith("F")
    has_current = name.startswith("Cuba")
    rate = None if name in ("I", "IF") else leak("tau_mem" if has_current else "tau")
    gain = field("r") * (settings.dt if rate is None else rate)
    values = {
        "decay": 1.0 if rate is None else 1 - rate,
        "gain": gain * field("w_in") * leak("tau_syn") if has_current else gain,
        "drift": 0.0 if rate is None else rate * field("v_leak"),
        "initial": field("v_leak"),
        "threshold": field("v_threshold", 1.0),
        "reset_value": field("v_reset"),
    } | ({"current_decay": 1 - leak("tau_syn")} if has_current else {})
    refuse_non_finite([(k, torch.as_tensor(v).flatten()) for k, v in values.items()], where)
    rules = (
        settings.model_dump(exclude={"dt", "leak"})
        if spiking
        else {"fires": "never", "reset": "none"}
    )
    shared: dict[str, Any] = {
        key: constant(v.float() if isinstance(v, Tensor) and v.unique().numel() > 1 else v)
        for key, v in values.items()
    }
    return Dynamics(**shared, **rules)
