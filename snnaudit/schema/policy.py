"""A policy: what is gated, how tightly, and what has been waived."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints, model_validator

from snnaudit.schema.record import Record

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
CheckKind = LimitName | Literal["fit", "on_chip"]

Share = Annotated[float, Field(gt=0, lt=1, strict=True)]
Limit = Share | Literal["off"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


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


class Rule(Scope):
    """Other limits for part of the audit. Where rules overlap, the last one wins."""

    tolerances: dict[LimitName, Limit] = Field(min_length=1)


class Waiver(Scope):
    """Sets aside one kind of check, or excuses one group for having too few images."""

    check: CheckKind | None = None
    group: Name | None = None
    reason: Name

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
    inconclusive: Literal["block", "fail", "allow"] = "block"
    """Whether an inconclusive verdict exits with 3, 1 or 0."""
    tolerances: Tolerances = Tolerances()
    rules: tuple[Rule, ...] = ()
    waivers: tuple[Waiver, ...] = ()
