"""What an audit was asked to do, and the command that asks for it."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snnaudit.errors import SnnauditError

if TYPE_CHECKING:
    from torch import nn

    from snnaudit.hardware import Profile
    from snnaudit.schema.card import Card
    from snnaudit.schema.policy import Policy

Location = str | Path

_FLAGS = {"hardware": "hw", "conditions": "condition", "attributes": "attribute"}
_WITH_PREDICTIONS = {
    *("predictions", "policy", "target", "attributes", "identity", "positive", "baseline", "out")
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """One field for each option of `snnaudit check`."""

    model: "Location | nn.Module | None" = None
    predictions: Location | None = None
    data: Sequence[Location] = ()
    hardware: "Sequence[Location | Profile]" = ()
    conditions: Sequence[str] = ()
    policy: "Location | Policy | None" = None
    card: "Location | Card | Mapping[str, Any] | None" = None
    source: str | None = None
    allow_code: bool = False
    split: Location | None = None
    limit: int | None = None
    device: str = "cpu"
    target: str | None = None
    positive: str | None = None
    attributes: Sequence[str] = ()
    identity: str | None = None
    calibration_data: Location | None = None
    baseline: Location | None = None
    gallery: bool = False
    out: Location | None = None

    def __post_init__(self) -> None:
        for name in ("data", "hardware", "conditions", "attributes"):
            value = getattr(self, name)
            several = isinstance(value, Collection | Iterator) and not isinstance(value, str)
            object.__setattr__(
                self, name, tuple(value) if several else () if value is None else (value,)
            )

    def refuse_contradictions(self) -> None:
        given = self._given()
        if self.predictions is None:
            if self.model is None:
                raise SnnauditError("Name a model to audit, or a table with --predictions.")
            if "positive" in given:
                raise SnnauditError("--positive goes with --predictions. A model's card sets it.")
        elif unused := [_flag(name) for name in given if name not in _WITH_PREDICTIONS]:
            raise SnnauditError(f"--predictions runs no model, so leave out {', '.join(unused)}.")
        if self.limit is not None and self.limit < 1:
            raise SnnauditError(f"--limit is {self.limit}. Give a number of images, 1 or more.")

    def command(self) -> str | None:
        """The equal command line, or None where an option is a live object."""
        words = ["snnaudit", "check"]
        for name, value in self._given().items():
            for item in value if isinstance(value, tuple) else (value,):
                if not isinstance(item, str | int | os.PathLike):
                    return None
                words += [] if name == "model" else [_flag(name)]
                words += [] if item is True else [str(item)]
        return shlex.join(words)

    def _given(self) -> dict[str, Any]:
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}


def _flag(name: str) -> str:
    return "MODEL" if name == "model" else "--" + _FLAGS.get(name, name).replace("_", "-")
