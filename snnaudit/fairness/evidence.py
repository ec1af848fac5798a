"""The counts behind one check, and what they can prove."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from snnaudit.fairness import intervals, outcomes
from snnaudit.fairness.images import Audited
from snnaudit.fairness.intervals import Bounds, Statistic
from snnaudit.fairness.measure import accuracy_tally, chance, rate_tallies, recall_tally
from snnaudit.fairness.outcomes import Answers
from snnaudit.fairness.policy import Demand
from snnaudit.fairness.prose import roughly
from snnaudit.fairness.tally import Tally
from snnaudit.schema.measures import RunKey
from snnaudit.schema.result import Verdict
from snnaudit.text import listed

MIN_IMAGES = 30
"""The smallest group for which the intervals' coverage is known."""

SMALL_SHARE = 0.02
"""A waiver may also excuse a group under this share of the images, as in 6 RCNY 5-301(d)."""

MAX_GROWTH = 100
"""Where more than this many times the images would be needed, no number is offered."""


@dataclass(frozen=True)
class Evidence:
    statistic: Statistic
    tallies: tuple[Tally, ...]
    tolerance: float
    at_most: bool = True
    nouns: tuple[str, ...] = ()
    """What each tally counts, where each of its groups must have enough of them."""
    lacking: str = "there are too few images to measure it"
    """Why there are no bounds, if there are none."""

    def mapped(self, change: Callable[[Tally], Tally]) -> "Evidence":
        return replace(self, tallies=tuple(map(change, self.tallies)))

    def without(self, groups: Collection[str], *, only_small: bool) -> "Evidence":
        def rest(tally: Tally) -> Tally:
            named = np.array([name in groups for name in tally.names], dtype=bool)
            if only_small:
                # A large group does not become small by losing its images.
                one_person = np.isinf(tally.design) & (tally.missing < MIN_IMAGES)
                named &= are_small(tally.total + tally.missing) | one_person
            return tally.take(~named)

        return self.mapped(rest)

    @property
    def groups(self) -> list[tuple[str, ...]]:
        return [tally.names for tally in self.tallies]

    def bounds(self, alpha: float) -> Bounds | None:
        return intervals.worst_of(self.statistic, self.tallies, alpha, at_most=self.at_most)

    def verdict(self, alpha: float) -> Verdict:
        bounds = self.bounds(alpha)
        if bounds is None:
            return "inconclusive"
        best, worst = (bounds.low, bounds.high) if self.at_most else (bounds.high, bounds.low)
        if is_beyond(best, self.tolerance, at_most=self.at_most):
            return "fail"
        clear = worst <= self.tolerance if self.at_most else worst >= self.tolerance
        return "pass" if clear and not self._thin_groups() else "inconclusive"

    def obstacles(self, alpha: float) -> list[str]:
        """What blocks a pass, other than the plain interval's width."""
        found = self._thin_groups()
        if not found and self.bounds(alpha) is None:
            return [self.lacking]
        if self.verdict(alpha) != "pass" and self.mapped(Tally.known).verdict(alpha) == "pass":
            found.append(
                "images that are missing, unreadable, unlabelled or of no known group "
                "could change the outcome"
            )
        return found

    def more_images(self, alpha: float, images: int) -> int | None:
        """How many more would give a pass or a fail, if every rate stayed as it is."""

        def settles(factor: float) -> bool:
            return self.mapped(lambda tally: tally.scaled(factor)).verdict(alpha) != "inconclusive"

        if not settles(MAX_GROWTH):
            return None
        return roughly(images * (least_factor(settles, MAX_GROWTH) - 1))

    def _thin_groups(self) -> list[str]:
        found = []
        for tally, noun in zip(self.tallies, self.nouns, strict=False):
            rows = list(zip(tally.names, tally.total, tally.design, strict=True))
            if not rows:
                found.append("no image has a group")
            if empty := [name for name, total, _ in rows if total == 0]:
                found.append(f"there are no {noun} in {listed(empty)}")
            if few := [
                f"{name} ({total:.0f})" for name, total, _ in rows if 0 < total < MIN_IMAGES
            ]:
                found.append(f"there are under {MIN_IMAGES} {noun} in {listed(few)}")
            if alone := [name for name, n, design in rows if n >= MIN_IMAGES and np.isinf(design)]:
                found.append(f"all {noun} in {listed(alone)} show one person or one picture")
            if len(rows) == 1 and self.statistic in (intervals.gap, intervals.ratio):
                found.append("a gap needs two groups, and there is only one")
        return list(dict.fromkeys(found))


def is_beyond(figure: float, tolerance: float, *, at_most: bool) -> bool:
    return figure > tolerance if at_most else figure < tolerance


def are_small(totals: np.ndarray) -> np.ndarray:
    """Which groups, along the first axis, a waiver can excuse for their size."""
    return totals < np.maximum(MIN_IMAGES, SMALL_SHARE * totals.sum(axis=0))


def least_factor(enough: Callable[[float], bool], most: float) -> float:
    """Bisect for the least factor above 1 that is enough, given that `most` is."""
    low, high = 1.0, most
    while high / low > 1.01:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def gather(demand: Demand, audited: Audited, baseline: Mapping[RunKey, Answers]) -> Evidence:
    """Count what a demand with a tolerance is judged on."""
    images, run = audited.images, audited.runs[demand.run]
    kind, attribute = demand.kind, demand.attribute
    metric, tolerance = demand.metric, demand.tolerance
    assert metric is not None and tolerance is not None
    if kind == "above_chance":
        lacking = "balanced accuracy needs labelled images of two classes"
        return Evidence(_above_chance, (recall_tally(images, run),), tolerance, False, (), lacking)
    if kind == "accuracy_floor":
        return Evidence(intervals.least, (accuracy_tally(images, run),), tolerance, at_most=False)

    nouns = tuple(
        {
            "equal_opportunity": f"images labelled {images.classes[target]}",
            "false_positive_rate": f"images not labelled {images.classes[target]}",
        }.get(metric, "usable images")
        for target in images.targets(metric)
        if attribute
    )
    if kind in ("chip_cost", "uneven_effect", "regression"):
        statistic = intervals.gap if kind == "uneven_effect" else intervals.loss
        if kind == "regression":
            before = baseline[demand.run]
        else:
            other = audited.reference(
                demand.run, "hardware" if kind == "chip_cost" else "condition"
            )
            assert other is not None
            if other not in audited.runs:
                lacking = (
                    f"there is no run of {other.condition} on {other.hardware} to compare with"
                )
                return Evidence(statistic, (), tolerance, lacking=lacking)
            before = audited.runs[other]
        grouping = images.groupings[attribute] if attribute else images.everyone
        changes = (outcomes.improvement(before, run, metric, one) for one in images.targets(metric))
        return Evidence(statistic, tuple(map(grouping.tally, changes)), tolerance, nouns=nouns)

    assert attribute is not None
    tallies = tuple(rate_tallies(images, run, attribute, metric))
    floors = {"group_accuracy_floor": intervals.least, "parity_ratio": intervals.ratio}
    return Evidence(floors.get(kind, intervals.gap), tallies, tolerance, kind not in floors, nouns)


def _above_chance(recalls: Tally, alpha: float) -> Bounds | None:
    bounds, level = intervals.mean(recalls, alpha), chance(recalls)
    if bounds is None or level is None:
        return None
    return Bounds(bounds.value - level, bounds.low - level, bounds.high - level)
