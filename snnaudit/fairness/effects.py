"""One run against another on the same images: a condition, a chip or a new checkpoint."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from snnaudit.fairness import intervals, outcomes
from snnaudit.fairness.images import Images
from snnaudit.fairness.intervals import figures
from snnaudit.fairness.outcomes import Answers
from snnaudit.fairness.records import estimate_records, gap_record, rate_records
from snnaudit.fairness.tally import ALPHA, DOWN, UP
from snnaudit.schema.measures import (
    AttributeEffect,
    Effect,
    Gap,
    GapChange,
    GroupEffect,
    Metric,
    Move,
    Run,
    RunKey,
)


def measure_effect(
    images: Images,
    run: Run,
    before: Answers,
    after: Answers,
    of: Literal["condition", "hardware", "baseline"],
    against: RunKey,
) -> Effect:
    before, after = before.shared_with(after), after.shared_with(before)
    changes = outcomes.change(before, after, "accuracy")
    flips = outcomes.certain(after.answered, before.prediction != after.prediction)
    labelled, width = images.info.target is not None, len(images.classes)
    routes = before.prediction.astype(int) * width + after.prediction

    def class_of(gap: Gap) -> int:
        return images.classes.index(gap.of_class) if gap.of_class else images.positive

    attributes = {}
    for attribute, grouping in images.groupings.items():
        changed, flipped = grouping.tally(changes), grouping.tally(flips)
        moves = grouping.table(after.answered, routes, width**2).reshape(-1, width, width)
        rows = zip(grouping.names, estimate_records(changed), rate_records(flipped), strict=True)
        attributes[attribute] = AttributeEffect(
            groups=tuple(
                GroupEffect(
                    name=name,
                    lost=int(changed.counts[index, DOWN]) if labelled else None,
                    gained=int(changed.counts[index, UP]) if labelled else None,
                    accuracy_change=accuracy_change,
                    flip_rate=flip_rate,
                    moves=_moves(moves[index], images.classes),
                )
                for index, (name, accuracy_change, flip_rate) in enumerate(rows)
            ),
            uneven=gap_record([changed])[0] if labelled else Gap(applicable=False),
            flip_gap=gap_record([flipped])[0],
            gap_changes={
                metric: gap_change(images, before, after, attribute, metric, class_of(gap))
                for metric, gap in run.gaps[attribute].items()
                if gap.applicable
            },
        )
    return Effect(
        of=of,
        against=against,
        accuracy_change=estimate_records(images.everyone.tally(changes))[0],
        flip_rate=rate_records(images.everyone.tally(flips))[0],
        attributes=attributes,
    )


def _moves(counts: np.ndarray, classes: tuple[str, ...]) -> tuple[Move, ...]:
    total = counts.sum()
    moves = [
        Move(before=classes[i], after=classes[j], images=counts[i, j], share=counts[i, j] / total)
        for i, j in np.argwhere(counts)
        if i != j
    ]
    return tuple(sorted(moves, key=lambda move: -move.images))


def gap_change(
    images: Images,
    before: Answers,
    after: Answers,
    attribute: str,
    metric: Metric,
    positive: int,
    groups: Collection[str] | None = None,
) -> GapChange:
    """Among all `groups`, by default. The two runs answer for the same images."""
    grouping = images.groupings[attribute]
    kept = np.array([groups is None or name in groups for name in grouping.names], dtype=bool)
    rates = [outcomes.rate(run, metric, positive) for run in (before, after)]
    old, new, change = (
        grouping.tally(each).take(kept).occupied()
        for each in (*rates, outcomes.change(before, after, metric, positive))
    )
    # The class was chosen for its wide gap, so the test pays for every class.
    bounds = intervals.gap_change(old, new, change, ALPHA / len(images.targets(metric)))
    if bounds and bounds.low > 0:
        return GapChange(**figures(bounds), direction="widened")
    if bounds and bounds.high < 0:
        return GapChange(**figures(bounds), direction="narrowed")
    return GapChange(**figures(bounds))
