"""The architectures by name, and how a module is made from settings and weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.files import validate
from snnaudit.schema.card import Card
from snnaudit.zoo.model import Model, Task
from snnaudit.zoo.resnets import ResNet19, SEWResNet, SpikingResNet
from snnaudit.zoo.sdt_v2 import SDTV2
from snnaudit.zoo.sdt_v3 import SDTV3
from snnaudit.zoo.spike_driven import SpikeDrivenTransformer, STAtten
from snnaudit.zoo.spikformer import QKFormer, Spikformer
from snnaudit.zoo.vgg import VGGSNN

ARCHITECTURES: dict[str, Any] = {
    "srn18": SpikingResNet,
    "sew-resnet": SEWResNet,
    "srn19": ResNet19,
    "vggsnn": VGGSNN,
    "spikformer": Spikformer,
    "sdt-v1": SpikeDrivenTransformer,
    "sdt-v2": SDTV2,
    "sdt-v3": SDTV3,
    "qkformer": QKFormer,
    "statten": STAtten,
}


def task_of(card: Card) -> Task:
    channels, height, width = card.input.shape
    return Task(
        classes=len(card.classes), timesteps=card.timesteps, channels=channels, size=(height, width)
    )


def complete_settings(architecture: str | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check the settings, and spell out those that were left to their defaults."""
    if architecture not in ARCHITECTURES:
        raise SnnauditError(
            f"Unknown architecture '{architecture}'. Choose from {', '.join(ARCHITECTURES)}."
        )
    kind = ARCHITECTURES[architecture].settings_type
    checked = validate(kind, settings, f"The settings of {architecture}")
    return checked.model_dump(mode="json", exclude_none=True)


def build(architecture: str | None, settings: Mapping[str, Any], task: Task) -> Model:
    """Make a model with torch's starting weights."""
    values = complete_settings(architecture, settings)
    kind = ARCHITECTURES[str(architecture)]
    return kind(kind.settings_type(**values), task)


def restore(
    architecture: str | None,
    settings: Mapping[str, Any],
    task: Task,
    state: Mapping[str, Tensor],
    names: Mapping[str, str] | None = None,
) -> Model:
    """Make a model around the tensors of `state`, which must be exactly those that it needs.

    `names` gives the file's own name for a key, for error messages.
    """
    with torch.device("meta"):
        model = build(architecture, settings, task)
    needed, names = model.state_dict(), names or {}
    counters = {key: torch.tensor(0) for key in needed if key.endswith(".num_batches_tracked")}
    state = counters | dict(state)
    faults = [f"'{names.get(key, key)}' has no place" for key in state if key not in needed]
    for key, slot in needed.items():
        if key not in state:
            faults.append(f"nothing fills '{key}'")
        elif _core(state[key]) != _core(slot):
            found = list(state[key].shape)
            faults.append(f"'{names.get(key, key)}' is {found}, not {list(slot.shape)}")
    if faults:
        more = f", and {len(faults) - 2} more" if len(faults) > 2 else ""
        raise SnnauditError(
            f"the weights do not fit {architecture}: {'; '.join(faults[:2])}{more}."
        )
    model.load_state_dict(
        {key: state[key].reshape(needed[key].shape) for key in needed}, assign=True
    )
    return model.eval()


def _core(tensor: Tensor) -> list[int]:
    """The shape without trailing ones: a 1×1 convolution is stored with rank 2, 3 or 4."""
    shape = list(tensor.shape)
    while shape and shape[-1] == 1:
        shape.pop()
    return shape
