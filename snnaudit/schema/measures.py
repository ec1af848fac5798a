"""What was measured in each run. Rates are fractions; intervals are approximate 95% ones."""

from typing import Literal

from snnaudit.schema.record import Record

FLOAT = "float"
ORIGINAL = "original"
CLEANED = "cleaned"

Metric = Literal["accuracy", "statistical_parity", "equal_opportunity", "false_positive_rate"]

METRIC_NAMES: dict[Metric, str] = {
    "accuracy": "accuracy",
    "statistical_parity": "statistical parity",
    "equal_opportunity": "equal opportunity",
    "false_positive_rate": "false-positive rate",
}
RATE_NAMES: dict[Metric, str] = {
    "accuracy": "accuracy",
    "statistical_parity": "selection rate",
    "equal_opportunity": "true-positive rate",
    "false_positive_rate": "false-positive rate",
}


class Estimate(Record):
    """A value and its interval. Whatever is undefined is None, never 0."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Rate(Estimate):
    """`count` out of `total`."""

    count: int
    total: int


class Gap(Estimate):
    """The highest group's rate minus the lowest group's."""

    applicable: bool = True
    """False where the metric cannot exist for the task; True with no value means too few data."""
    lowest: str | None = None
    highest: str | None = None
    of_class: str | None = None
    """The class that counts as positive; of more than two, the one with the widest gap."""
    ratio: Estimate | None = None
    """The lowest rate over the highest."""


class Group(Record):
    """One group in one run."""

    name: str
    images: int
    """Images with a prediction."""
    tied: int
    rates: dict[Metric, Rate]
    """The rate behind each applicable gap, for that gap's `of_class`."""
    label_rate: Rate | None
    """The share of labels that are the parity gap's class: a perfect model's selection rate."""
    predicted: tuple[int, ...]
    """Images predicted as each of the model's classes."""
    confusion: tuple[tuple[int, ...], ...] | None
    """Images by label (rows) and prediction (columns), in the order of the model's classes."""


class Subgroup(Record):
    groups: tuple[str, str]
    accuracy: Rate


class Intersection(Record):
    attributes: tuple[str, str]
    subgroups: tuple[Subgroup, ...]
    gap: Gap
    """In accuracy. Its `lowest` may be noise: name `worst` instead."""
    worst: tuple[str, str] | None
    """The subgroup that the evidence puts below every other, if there is one."""
    behind: tuple[tuple[str, str], ...]
    """The subgroups that the evidence puts below the rest taken together, lowest first."""


class RunKey(Record):
    dataset: str
    condition: str
    hardware: str


class Move(Record):
    """Images of one group whose prediction went from one class to another."""

    before: str
    after: str
    images: int
    share: float
    """Of the group's images."""


class GroupEffect(Record):
    name: str
    lost: int | None
    """Images that were right and became wrong."""
    gained: int | None
    accuracy_change: Estimate
    flip_rate: Rate
    """How often the prediction changed."""
    moves: tuple[Move, ...]
    """The commonest first."""


class GapChange(Estimate):
    """The gap after minus the gap before, by the paired test."""

    direction: Literal["widened", "narrowed", "unclear"] = "unclear"


class AttributeEffect(Record):
    groups: tuple[GroupEffect, ...]
    uneven: Gap
    """The highest change in accuracy minus the lowest; `lowest` is the group that lost most."""
    flip_gap: Gap
    gap_changes: dict[Metric, GapChange]


class Effect(Record):
    """A run against another on the same images."""

    of: Literal["condition", "hardware", "baseline"]
    """What differs. The other run is `original` on the same hardware, the same condition on
    `float`, or the baseline audit's same run."""
    against: RunKey
    accuracy_change: Estimate
    flip_rate: Rate
    attributes: dict[str, AttributeEffect]


class Run(RunKey):
    """One data set under one condition on one hardware profile."""

    images: int
    """Images with a prediction."""
    accuracy: float | None
    gaps: dict[str, dict[Metric, Gap]]
    """By attribute. All four metrics are always present."""
    overall: Rate
    """`accuracy` with its counts and interval."""
    balanced_accuracy: Estimate
    """The mean over the labelled classes of the share predicted rightly."""
    chance: float | None
    """The balanced accuracy of a constant predictor."""
    tied: int
    groups: dict[str, tuple[Group, ...]]
    label_gaps: dict[str, Gap]
    """By attribute, the labels' own parity gap, which a perfect model would inherit."""
    intersections: tuple[Intersection, ...] = ()
    """Measured under the condition `original` only."""
    effects: tuple[Effect, ...] = ()

    def effect(self, of: str) -> Effect | None:
        return next((effect for effect in self.effects if effect.of == of), None)


class GroupCoverage(Record):
    name: str | None
    """None for the images whose group is unknown."""
    images: int
    """All that the data set lists, usable or not."""
    missing: int
    unreadable: int
    unlabelled: int
    """Images that were read and have no label."""
    identities: int | None
    labels: tuple[int, ...]
    """Images labelled as each of the model's classes."""


class Coverage(Record):
    dataset: str
    attribute: str
    gated: bool
    label_is_group: bool
    """If so, only the accuracy gap applies, and the groups' `predicted` is a confusion matrix."""
    groups: tuple[GroupCoverage, ...]
