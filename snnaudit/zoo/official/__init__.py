"""Recognises a state dict that the baselines' authors' code wrote, and maps its keys to ours."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_TIMESTEPS
from snnaudit.schema.model import Setting
from snnaudit.zoo.model import Model, Task
from snnaudit.zoo.official import convolutional, transformers
from snnaudit.zoo.official.clues import TOP_LEVEL, Clues, Renames
from snnaudit.zoo.registry import restore

# The first family whose keys are all there reads the state dict.
_FAMILIES: tuple[tuple[tuple[str, ...], Callable[[Clues], Renames]], ...] = (
    ((r"fc2(_s\.layer\.module)?\.weight", r"layer1\.0\.downsample\.bn\."), convolutional.resnet19),
    ((r"features\.0\.fwd\.module\.0\.weight",), convolutional.vggsnn),
    ((r"layer4\.0\.conv1\.", r"conv1\.weight", r"fc\.weight"), convolutional.resnet),
    ((r"block\.0\.attn\.talking_heads\.weight",), transformers.spike_driven),
    ((r"block\.0\.attn\.q_(linear|conv)\.", r"block\.0\.norm1\."), transformers.spikformer),
    ((r"block3\.0\.attn\.q_conv\.0\.body\.0\.weight",), transformers.sdt_v2),
    ((r"block3\.0\.(conv\.dwconv\.0\.weight|layer_scale1)",), transformers.sdt_v3),
    ((r"stage1\.0\.tssa\.q_conv\.weight",), transformers.qkformer),
)
_FIRST_LAYER = r"conv1.*|features\.0\..*|patch_embed1?\.proj_conv|downsample1_1\.encode_conv"
_LAST_LAYER = r"fc|fc2.*|classifier\.module|head"


@dataclass(frozen=True)
class Recognised:
    settings: tuple[Setting, ...]
    """Named as in a card. While any is missing, there is no model."""
    outranked: tuple[Setting, ...]
    """The saved arguments in whose place the card's values were taken."""
    notes: tuple[str, ...]
    classes: int
    channels: int
    state: Mapping[str, Tensor]
    keys: Mapping[str, str]
    """Our name for each official key that the model uses."""

    @property
    def architecture(self) -> str | None:
        return self._values["architecture"]

    @property
    def timesteps(self) -> int | None:
        return self._values["timesteps"]

    @property
    def options(self) -> dict[str, Any]:
        """The card's `[settings]`."""
        return {name: value for name, value in self._values.items() if name not in TOP_LEVEL}

    @property
    def _values(self) -> dict[str, Any]:
        return {setting.name.removeprefix("settings."): setting.value for setting in self.settings}

    def build(self) -> Model:
        if missing := [setting.name for setting in self.settings if setting.origin == "missing"]:
            raise SnnauditError(f"its card must give {', '.join(missing)}.")
        steps = self.timesteps
        if type(steps) is not int or not 1 <= steps <= MAX_TIMESTEPS:
            raise SnnauditError(f"it cannot run for {steps!r} steps. Give timesteps in its card.")
        task = Task(classes=self.classes, timesteps=steps, channels=self.channels)
        state = {ours: self.state[key] for key, ours in self.keys.items()}
        names = {ours: key for key, ours in self.keys.items()}
        return restore(self.architecture, self.options, task, state, names)


def recognise(
    state: Mapping[str, Tensor], saved_args: Mapping[str, Any], given: Mapping[str, Any]
) -> Recognised | None:
    """Return None if the keys are no baseline's.

    `saved_args` are the training script's, where the file kept them; `given` is the user's card,
    as far as it goes.
    """
    clues = Clues(state, saved_args, given)
    reader = next((read for marks, read in _FAMILIES if all(map(clues.has, marks))), None)
    if reader is None:
        return None
    renames = reader(clues)
    # The architecture's own check names any setting that it does not know.
    for name in clues.given.keys() - clues.settings.keys():
        clues.settle(name, "")
    renamed = {key: _rename(key, renames) for key in state}
    return Recognised(
        settings=tuple(clues.settings.values()),
        outranked=tuple(clues.outranked),
        notes=tuple(clues.notes),
        classes=clues.width(_LAST_LAYER),
        channels=clues.shape(_FIRST_LAYER)[1],
        state=state,
        keys={key: ours for key, ours in renamed.items() if ours is not None},
    )


def _rename(key: str, renames: Renames) -> str | None:
    for pattern, replacement in renames:
        if replacement is not None:
            key = re.sub(pattern, replacement, key)
        elif re.search(pattern, key):
            return None
    return key
