"""What a report says about the audited model."""

from typing import Any, Literal, Self

from pydantic import model_validator

from snnaudit.schema.record import Record


class Setting(Record):
    name: str
    value: Any = None
    origin: Literal["read", "given", "assumed", "missing"]
    detail: str = ""
    """Where it was read, who gave it, or which official default was assumed."""


class Epoch(Record):
    """One epoch of `train`, measured on a part of the training data."""

    epoch: int
    loss: float
    accuracy: float
    by_group: dict[str, float | None]


class ModelInfo(Record):
    name: str
    sha256: str | None = None
    format: str
    framework: str | None = None
    architecture: str | None = None
    parameters: int | None = None
    target: str
    classes: tuple[str, ...]
    positive: str
    settings: tuple[Setting, ...] = ()
    stored_accuracy: float | None = None
    """An accuracy that the file itself records, as a fraction."""
    history: tuple[Epoch, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences for the report, such as a bias that was planted in training."""

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        if not 2 <= len(self.classes) == len({*self.classes}) or self.positive not in self.classes:
            raise ValueError("it needs two or more distinct classes, with 'positive' among them")
        return self


class LayerInfo(Record):
    name: str
    shape: tuple[int, ...]
    """Of its weights: [out, in], then a convolution's kernel."""


class NeuronInfo(Record):
    name: str
    framework: str | None = None
    kind: str | None = None
    constants: str = ""


class Inspection(Record):
    """What `inspect` found."""

    version: Literal[1] = 1
    file: str
    format: str
    framework: str | None
    architecture: str | None
    parameters: int | None
    stored_accuracy: float | None
    layers: tuple[LayerInfo, ...]
    neurons: tuple[NeuronInfo, ...]
    settings: tuple[Setting, ...]
    card: str | None
    ready: bool
    """Whether `check` can load it as it is."""
    obstacle: str | None
    """What keeps the network from being built, other than a missing setting."""
    next_step: str | None
