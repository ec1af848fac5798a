"""A policy: what is gated, how tightly, and what has been waived."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from snnaudit.schema.record import AnyCase, Name, Record, lowered
from snnaudit.text import did_you_mean

LimitName = Literal[
    "accuracy_gap",
    "equal_opportunity_gap",
    "false_positive_rate_gap",
    "statistical_parity_gap",
    "parity_ratio",
    "above_chance",
    "accuracy_floor",
    "group_accuracy_floor",
    "chip_cost",
    "uneven_effect",
    "regression",
]
CheckKind = Literal[LimitName, "fit", "on_chip"]


def _fraction_or_off(value: Any) -> Any:
    if lowered(value) == "off" or (isinstance(value, float) and 0 < value < 1):
        return lowered(value)
    raise ValueError(
        'must be a fraction above 0 and below 1, such as 0.05 without quotes, or "off"'
    )


def _require_check(name: Any, known: Sequence[str]) -> None:
    if name not in known:
        hint = did_you_mean(str(name), known) or f" (there are {', '.join(known)})"
        raise ValueError(f"no check is called '{name}'{hint}")


Limit = Annotated[float | Literal["off"], BeforeValidator(_fraction_or_off)]


class Tolerances(Record):
    """Each limit is a fraction, or "off"."""

    accuracy_gap: Limit = 0.10
    """The most that two groups' accuracies may differ."""
    equal_opportunity_gap: Limit = 0.10
    """The most that two groups' true-positive rates may differ."""
    false_positive_rate_gap: Limit = 0.10
    """The most that two groups' false-positive rates may differ."""
    statistical_parity_gap: Limit = "off"
    """The most that two groups' selection rates may differ."""
    parity_ratio: Limit = "off"
    """The least ratio of the lowest selection rate to the highest; 0.8 is the four-fifths rule."""
    above_chance: Limit = 0.10
    """The least by which balanced accuracy must exceed chance."""
    accuracy_floor: Limit = "off"
    """The least overall accuracy."""
    group_accuracy_floor: Limit = "off"
    """The least accuracy of any group."""
    chip_cost: Limit = 0.05
    """The most accuracy that a chip may lose against the float run."""
    uneven_effect: Limit = 0.10
    """The most that a condition's effect on accuracy may differ between two groups."""
    regression: Limit = 0.05
    """The most that any group's rate may worsen against a baseline audit."""


class Scope(Record):
    """Which checks an entry is about. A key that is left out matches everything."""

    dataset: Name | None = None
    condition: Name | None = None
    hardware: Name | None = None
    attribute: Name | None = None

    @property
    def subject(self) -> str:
        """Such as 'hardware loihi2, check fit'."""
        named = self.model_dump(exclude={"reason", "tolerances"}, exclude_none=True)
        return ", ".join(f"{key} {value}" for key, value in named.items())


class Rule(Scope):
    """Other limits for part of the audit. Where rules overlap, the last one wins."""

    tolerances: dict[LimitName, Limit] = Field(min_length=1)

    @field_validator("tolerances", mode="before")
    @classmethod
    def _known_limits(cls, tolerances: Any) -> Any:
        for name in tolerances if isinstance(tolerances, dict) else ():
            _require_check(name, get_args(LimitName))
        return tolerances


class Waiver(Scope):
    """Sets aside one kind of check, or excuses one group for having too few images."""

    check: CheckKind | None = None
    group: Name | None = None
    reason: Name

    @field_validator("check", mode="before")
    @classmethod
    def _known_check(cls, name: Any) -> Any:
        if name is not None:
            _require_check(lowered(name), get_args(CheckKind))
        return lowered(name)

    @model_validator(mode="after")
    def _names_something(self) -> "Waiver":
        if self.check is None and self.group is None:
            raise ValueError("a waiver must name a 'check', a 'group', or both")
        return self


class Policy(Record):
    version: Literal[1] = 1
    name: Name = "default"
    attributes: tuple[Name, ...] | None = Field(default=None, min_length=1)
    """The gated attributes. None leaves the choice to each data set."""
    inconclusive: Annotated[Literal["block", "fail", "allow"], AnyCase] = "block"
    """Whether an inconclusive verdict exits with 3, 1 or 0."""
    tolerances: Tolerances = Tolerances()
    rules: tuple[Rule, ...] = ()
    waivers: tuple[Waiver, ...] = ()

    @property
    def named_attributes(self) -> list[str]:
        ruled = [rule.attribute for rule in self.rules if rule.attribute]
        return [*(self.attributes or ()), *ruled]
