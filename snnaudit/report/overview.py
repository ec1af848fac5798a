"""The short table that the terminal and summary.md show: a column for each hardware profile."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from snnaudit.report.view import DatasetView, dataset_views
from snnaudit.report.wording import limit, percent, tally, with_bounds, writer
from snnaudit.schema.measures import CLEANED, ORIGINAL, RATE_NAMES
from snnaudit.schema.policy import CheckKind
from snnaudit.schema.result import Check, Result
from snnaudit.text import words

MOST_GROUPS = 12
FITS = {"pass": "fits", "fail": "does not fit"}

# Each kind of check's heading and label, short enough for three profiles in 80 columns.
PLACES: dict[CheckKind, tuple[str, str]] = {
    "above_chance": ("Accuracy", "above chance"),
    "accuracy_floor": ("Accuracy", "floor"),
    "group_accuracy_floor": ("Accuracy", "lowest by {attribute}"),
    "accuracy_gap": ("Gaps by {attribute}", "accuracy"),
    "equal_opportunity_gap": ("Gaps by {attribute}", "opportunity"),
    "false_positive_rate_gap": ("Gaps by {attribute}", "false positives"),
    "statistical_parity_gap": ("Gaps by {attribute}", "parity"),
    "parity_ratio": ("Gaps by {attribute}", "parity ratio"),
    "uneven_effect": ("Uneven effect by {attribute}", ""),
    "regression": ("Regression by {attribute}", "{rate}"),
    "fit": ("On the chip", "fit"),
    "on_chip": ("On the chip", "operations"),
    "chip_cost": ("On the chip", "accuracy lost"),
}


@dataclass(frozen=True)
class Entry:
    hardware: str
    text: str
    outcome: str | None = None


@dataclass(frozen=True)
class Overview:
    title: str
    hardware: list[str]
    sections: dict[str, dict[str, dict[str, Entry]]]
    """By heading, row label and hardware."""


Placed = tuple[str, str, Entry]


def overviews(result: Result) -> list[Overview]:
    views = dataset_views(result)
    return [_overview(view, brief=len(views) > 1) for view in views]


def footnote(result: Result) -> str:
    baseline = f", against {result.baseline.model}" if result.baseline else ""
    return (
        "Differences are in percentage points, and brackets hold approximate 95% bounds. "
        f"Checks of {result.model.name} under the {result.policy.name} policy{baseline}: "
        f"{tally(result.checks, symbols=True)}."
    )


def _overview(view: DatasetView, *, brief: bool) -> Overview:
    placed = [*_accuracy(view, by_group=not brief), *_checks(view, brief=brief)]
    if not brief or not view.labelled:
        placed += [*_ungated_gaps(view), *_flips(view)]
    sections: dict[str, dict[str, dict[str, Entry]]] = defaultdict(lambda: defaultdict(dict))
    for heading, label, entry in placed:
        sections[heading][label][entry.hardware] = entry
    return Overview(view.name, view.hardware, sections)


def _accuracy(view: DatasetView, *, by_group: bool) -> Iterator[Placed]:
    for run in view.originals if view.labelled else ():
        yield "Accuracy", f"all ({run.images:,})", Entry(run.hardware, percent(run.accuracy))
        groups = run.groups[view.leading[0]] if by_group else ()
        for group in groups if len(groups) <= MOST_GROUPS else ():
            accuracy = percent(group.rates["accuracy"].value)
            yield "Accuracy", f"{group.name} ({group.images:,})", Entry(run.hardware, accuracy)


def _checks(view: DatasetView, *, brief: bool) -> Iterator[Placed]:
    checks = [check for check in view.checks if check.outcome != "not_applicable"]
    eventful = {_place(check) for check in checks if check.outcome != "pass"}
    for check in checks:
        if not brief or check.kind.endswith("_gap") or _place(check) in eventful:
            figure = with_bounds(check, writer(check))
            if check.kind == "fit":
                figure = FITS.get(check.measured or check.outcome, "unknown")
            yield *_place(check), Entry(check.run.hardware, figure, check.outcome)


def _place(check: Check) -> tuple[str, str]:
    names = {
        "attribute": words(check.attribute),
        "rate": RATE_NAMES[check.metric or "accuracy"],
    }
    heading, label = (part.format(**names) for part in PLACES[check.kind])
    if check.run.condition != ORIGINAL:
        label = f"{label}, {check.run.condition}" if label else check.run.condition
    return heading, f"{label} {limit(check)}".strip()


def _ungated_gaps(view: DatasetView) -> Iterator[Placed]:
    for attribute in view.leading:
        heading = f"Gaps by {words(attribute)}"
        gated = {check.kind for check in view.checks if check.attribute == attribute}
        for (condition, hardware), run in view.runs.items():
            gaps, own = run.gaps[attribute], run.label_gaps.get(attribute)
            if condition == CLEANED and view.labelled:
                yield heading, "accuracy, cleaned", Entry(hardware, with_bounds(gaps["accuracy"]))
            if condition == ORIGINAL and gaps["statistical_parity"].applicable:
                if "statistical_parity_gap" not in gated:
                    parity = with_bounds(gaps["statistical_parity"])
                    yield heading, "parity", Entry(hardware, parity)
                if own and own.value is not None:
                    yield heading, "parity of the labels", Entry(hardware, with_bounds(own))


def _flips(view: DatasetView) -> Iterator[Placed]:
    for (condition, hardware), run in view.runs.items() if not view.labelled else ():
        if effect := run.effect("hardware" if condition == ORIGINAL else "condition"):
            cause = "by the chip" if condition == ORIGINAL else f"by {condition}"
            yield "Predictions flipped", cause, Entry(hardware, percent(effect.flip_rate.value))
