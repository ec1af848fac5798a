"""What is known of a state dict's model, and how each thing came to be known."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from torch import Tensor

from snnaudit.errors import SnnauditError
from snnaudit.schema.model import Setting

Renames = list[tuple[str, str | None]]
"""Patterns and their replacements, applied in turn to each key. None drops a key as unused."""

TOP_LEVEL = ("architecture", "timesteps")


class Clues:
    def __init__(
        self, state: Mapping[str, Tensor], saved: Mapping[str, Any], given: Mapping[str, Any]
    ) -> None:
        self.state, self.saved = state, saved
        top = {name: given[name] for name in TOP_LEVEL if given.get(name) is not None}
        self.given = dict(given.get("settings") or {}) | top
        self.settings: dict[str, Setting] = {}
        self.outranked: list[Setting] = []
        self.notes: list[str] = []

    def has(self, pattern: str) -> bool:
        return any(re.match(pattern, key) for key in self.state)

    def count(self, prefix: str) -> int:
        """How many numbered blocks there are under `prefix`."""
        found = (re.match(rf"{prefix}\.\d+\.", key) for key in self.state)
        return len({match[0] for match in found if match})

    def shape(self, pattern: str) -> tuple[int, ...]:
        """The shape of the first layer's weight whose name matches."""
        for key, tensor in self.state.items():
            if re.fullmatch(rf"(?:{pattern})\.weight", key) and tensor.ndim > 1 and tensor.numel():
                return tuple(tensor.shape)
        layer = pattern.replace("\\", "")
        raise SnnauditError(
            f"it resembles an official baseline, but has no layer '{layer}'. "
            "If the model is your own, name its class with --source."
        )

    def width(self, pattern: str) -> int:
        return self.shape(pattern)[0]

    def read(self, **facts: Any) -> None:
        """Record what the keys and shapes show, which the card may repeat but not contradict."""
        for name, value in facts.items():
            given = self.given.get(name, value)
            if _plain(given) != _plain(value):
                raise SnnauditError(
                    f"its weights show that {name} is {value}, but the card says {given}. "
                    "Correct the card."
                )
            self.record(name, value, "read", "the weights' names and shapes")

    def settle(
        self,
        name: str,
        question: str,
        *,
        saved: tuple[str, ...] = (),
        official: Any = None,
        source: str = "the official code's default",
    ) -> Any:
        """Take what the weights do not show from the card, saved arguments or official code."""
        field = next((field for field in saved if self.saved.get(field) is not None), None)
        if field is not None:
            return self._saved(name, self.saved[field], f"the saved argument '{field}'")
        if name in self.given:
            self.record(name, self.given[name], "given", "the card")
        elif official is not None:
            self.record(name, official, "assumed", source)
        else:
            self.record(name, None, "missing", question)
        return self.settings[name].value

    def choose_architecture(self, choices: tuple[str, str], saved: str | None, doubt: str) -> Any:
        """Decide between two architectures that have the same keys."""
        given = self.given.get("architecture")
        if given is not None and given not in choices:
            raise SnnauditError(
                f"its weights are those of {' or '.join(choices)}, but the card says {given}. "
                "Correct the card."
            )
        if saved is not None:
            return self._saved("architecture", saved, "the saved arguments")
        return self.settle("architecture", f'"{choices[0]}" or "{choices[1]}": {doubt}')

    def timesteps(self, official: int | None, *saved: str) -> None:
        source = "the official training scripts' default"
        question = "how many time steps the model runs for"
        self.settle("timesteps", question, saved=saved, official=official, source=source)

    def heads(self, official: int | None, *saved: str) -> None:
        source = "the official code's value for this model"
        self.settle(
            "heads", "how many attention heads", saved=saved, official=official, source=source
        )

    def _saved(self, name: str, value: Any, where: str) -> Any:
        self.record(name, value, "read", where)
        if name in self.given:
            self.outranked.append(self.settings[name])
            self.record(name, self.given[name], "given", "the card")
        return self.settings[name].value

    def record(
        self, name: str, value: Any, origin: Literal["read", "given", "assumed", "missing"], by: str
    ) -> None:
        in_card = name if name in TOP_LEVEL else f"settings.{name}"
        self.settings[name] = Setting(name=in_card, value=value, origin=origin, detail=by)


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
