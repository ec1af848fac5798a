"""What a report says about the audited model."""

from typing import Any, Literal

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
