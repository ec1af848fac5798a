"""Tallies as the result shows them: plain 95% intervals on the images that could be used."""

from collections.abc import Sequence

import numpy as np

from snnaudit.fairness import intervals
from snnaudit.fairness.intervals import figures
from snnaudit.fairness.tally import UP, Tally
from snnaudit.schema.measures import Estimate, Gap, Rate


def estimate_records(tally: Tally) -> list[Estimate]:
    return [Estimate(**fields) for fields in _fields(tally)]


def rate_records(tally: Tally) -> list[Rate]:
    rows = zip(_fields(tally), tally.counts[:, UP], tally.total, strict=True)
    return [Rate(**fields, count=int(count), total=int(total)) for fields, count, total in rows]


def _fields(tally: Tally) -> list[dict[str, float]]:
    rows = zip(tally.values, *intervals.each(tally), tally.design, strict=True)
    return [
        {}
        if np.isnan(value)
        else {"value": value}
        if np.isinf(design)
        else {"value": value, "low": low, "high": high}
        for value, low, high, design in rows
    ]


def gap_record(tallies: Sequence[Tally]) -> tuple[Gap, int]:
    """The widest gap in any of the tallies, and which tally has it."""
    tallies = [tally.known().occupied() for tally in tallies]
    bounds = intervals.worst_of(intervals.gap, tallies)
    if bounds is None:
        return Gap(), 0
    part = int(np.argmax([np.ptp(one.values) if len(one.names) > 1 else -1 for one in tallies]))
    widest = tallies[part]
    order = widest.values.argsort(kind="stable")
    gap = Gap(
        **figures(bounds),
        lowest=widest.names[order[0]],
        highest=widest.names[order[-1]],
        ratio=None if widest.paired else Estimate(**figures(intervals.ratio(widest))),
    )
    return gap, part
