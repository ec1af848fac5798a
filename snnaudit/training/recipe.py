"""Everything that decides what a training run produces."""

import json
import shlex
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from snnaudit import zoo
from snnaudit.datasets import Dataset
from snnaudit.schema.card import MAX_SIDE, MAX_TIMESTEPS, Card, Input
from snnaudit.schema.record import Record
from snnaudit.training.baselines import BASELINES, Preset

MIN_SIDE = 16
_FLAGS = {"attributes": "attribute", "conditions": "condition", "settings": "set"}


class Recipe(Record):
    """The options of `snnaudit train`. None takes the preset's or the data set's value."""

    baseline: str
    data: str
    preset: Literal["small", "paper"] = "small"
    settings: dict[str, Any] = Field(default_factory=dict)
    size: int | None = Field(default=None, ge=MIN_SIDE, le=MAX_SIDE)
    timesteps: int | None = Field(default=None, ge=1, le=MAX_TIMESTEPS)
    epochs: PositiveInt | None = None
    batch_size: int | None = Field(default=None, ge=4)
    learning_rate: PositiveFloat | None = None
    seed: int = Field(default=0, ge=0, lt=1 << 32)
    limit: PositiveInt | None = None
    target: str | None = None
    attributes: tuple[str, ...] = ()
    identity: str | None = None
    coverage: tuple[str, ...] = ()
    """Each as GROUP:SHARE."""
    leakage: str | None = None
    """GROUP:CORRELATION."""
    conditions: tuple[str, ...] = ()

    @field_validator("baseline")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.casefold() not in BASELINES:
            raise ValueError(f"there is no '{name}'; choose from {', '.join(BASELINES)}")
        return name.casefold()

    @property
    def plan(self) -> Preset:
        """The preset with this recipe's changes."""
        baseline = BASELINES[self.baseline]
        preset: Preset = getattr(baseline, self.preset)
        return Preset(
            size=self.size or preset.size,
            settings=zoo.complete_settings(baseline.architecture, preset.settings | self.settings),
            epochs=self.epochs or preset.epochs,
            batch_size=self.batch_size or preset.batch_size,
            learning_rate=self.learning_rate or preset.learning_rate,
        )

    def data_name(self, dataset: Dataset) -> str:
        """The name of a drawn set includes its dials. A path is the user's own business."""
        return self.data if dataset.info.synthetic else dataset.info.name

    def card(self, dataset: Dataset) -> Card:
        baseline, plan = BASELINES[self.baseline], self.plan
        return Card(
            timesteps=self.timesteps or baseline.timesteps,
            target=str(dataset.info.target),
            classes=dataset.classes,
            trained_on=(self.data_name(dataset),),
            architecture=baseline.architecture,
            settings=plan.settings,
            input=Input(size=plan.size, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
        )

    def command(self, dataset: Dataset) -> str:
        options = self.model_dump(exclude_defaults=True) | {"data": self.data_name(dataset)}
        words = ["snnaudit", "train", options.pop("baseline")]
        for name, value in options.items():
            if isinstance(value, dict):
                value = tuple(f"{key}={_spelt(item)}" for key, item in value.items())
            for item in value if isinstance(value, tuple) else (value,):
                words += [f"--{_FLAGS.get(name, name).replace('_', '-')}", str(item)]
        return shlex.join(words)


def parse_setting(text: str) -> tuple[str, Any]:
    """Read NAME=VALUE. Values stay text, for the architecture's settings to convert."""
    name, _, value = (part.strip() for part in text.partition("="))
    items = [item.strip() for item in value.strip("[]()").split(",")]
    return name, items if len(items) > 1 else items[0]


def _spelt(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_spelt, value))
    return value if isinstance(value, str) else json.dumps(value)
