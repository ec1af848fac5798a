"""Everything that decides what a training run produces."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from snnaudit import zoo
from snnaudit.datasets import Dataset
from snnaudit.limits import MAX_SIDE, MAX_TIMESTEPS
from snnaudit.schema.card import Card, Input
from snnaudit.schema.record import Record
from snnaudit.training.baselines import BASELINES, Preset
from snnaudit.training.mitigation import CONSTRAIN, GAPS, MITIGATIONS

MIN_SIDE = 16
FINE_TUNING = Preset(size=0, epochs=5, batch_size=32, learning_rate=2e-3)
_FLAGS = {
    "attributes": "attribute",
    "conditions": "condition",
    "settings": "set",
    "parent": "from",
    "parent_card": "card",
    "mitigations": "mitigate",
    "tolerances": "tolerance",
    "hardware": "hw",
}
_PATHS = ("parent", "parent_card", "source", "hardware")


class Recipe(Record):
    """The options of `snnaudit train`. None takes the preset's, parent's or data set's value."""

    baseline: str | None = None
    data: str | None = None
    preset: Literal["small", "paper"] = "small"
    settings: dict[str, Any] = Field(default_factory=dict)
    size: int | None = Field(default=None, ge=MIN_SIDE, le=MAX_SIDE)
    timesteps: int | None = Field(default=None, ge=1, le=MAX_TIMESTEPS)
    epochs: PositiveInt | None = None
    batch_size: int | None = Field(default=None, ge=4)
    learning_rate: PositiveFloat | None = None
    shift: int = Field(default=0, ge=0, le=MAX_SIDE)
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
    parent: Path | None = None
    """The checkpoint to fine-tune."""
    parent_card: Path | None = None
    source: str | None = None
    mitigations: tuple[str, ...] = ()
    tolerances: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """For `constrain`, by the gap's name."""
    hardware: str | None = None
    """The profile to train through."""

    @field_validator("baseline")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is None:
            return None
        if name.casefold() not in BASELINES:
            raise ValueError(f"there is no '{name}'; choose from {', '.join(BASELINES)}")
        return name.casefold()

    @field_validator("mitigations")
    @classmethod
    def _known_mitigations(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        spelt = (text.casefold().replace("color", "colour") for text in texts)
        names = {name.strip() for text in spelt for name in re.split("[+,]", text)}
        if unknown := sorted(names.difference(MITIGATIONS)):
            raise ValueError(f"there is no '{unknown[0]}'; choose from {', '.join(MITIGATIONS)}")
        return tuple(name for name in MITIGATIONS if name in names)

    @field_validator("tolerances")
    @classmethod
    def _known_gaps(cls, given: dict[str, float]) -> dict[str, float]:
        tolerances = {re.sub("[ -]", "_", gap.casefold()): given[gap] for gap in given}
        if unknown := sorted(tolerances.keys() - set(GAPS)):
            raise ValueError(f"there is no gap '{unknown[0]}'; choose from {', '.join(GAPS)}")
        return tolerances

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.tolerances and CONSTRAIN not in self.mitigations:
            raise ValueError(f"--tolerance needs --mitigate {CONSTRAIN}")
        if self.parent:
            if self.settings or self.size or self.timesteps or self.preset != "small":
                raise ValueError(
                    "--from keeps the network: drop --preset, --set, --size, --timesteps"
                )
        elif self.source or self.parent_card:
            raise ValueError("--source and --card describe a checkpoint: name it with --from")
        elif not (self.baseline and self.data):
            raise ValueError("name a BASELINE and its --data, or a checkpoint with --from")
        elif self.hardware and self.epochs == 1:
            raise ValueError("a new model learns in float before --hw, so it needs 2 --epochs")
        return self

    @property
    def plan(self) -> Preset:
        """The preset with this recipe's changes."""
        preset, settings = FINE_TUNING, {}
        if not self.parent:
            baseline = BASELINES[str(self.baseline)]
            preset = getattr(baseline, self.preset)
            settings = zoo.complete_settings(baseline.architecture, preset.settings | self.settings)
        return Preset(
            size=self.size or preset.size,
            settings=settings,
            epochs=self.epochs or preset.epochs,
            batch_size=self.batch_size or preset.batch_size,
            learning_rate=self.learning_rate or preset.learning_rate,
            shift=self.shift,
        )

    def data_name(self, dataset: Dataset) -> str:
        """The name of a drawn set includes its dials. A path is the user's own business."""
        return str(self.data) if dataset.info.synthetic else dataset.info.name

    def card(self, dataset: Dataset) -> Card:
        """A new model's card."""
        baseline, plan = BASELINES[str(self.baseline)], self.plan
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
        """It is stored with the model, so it names files but never their folders."""
        options = self.model_dump(exclude_defaults=True) | {"data": self.data_name(dataset)}
        options |= {name: Path(options[name]).name for name in _PATHS if name in options}
        words = ["snnaudit", "train", *filter(None, [options.pop("baseline", None)])]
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
