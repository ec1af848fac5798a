"""Accuracy in the subgroups of two attributes, where noise alone always makes one look worst."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import ndtri

from snnaudit.fairness import intervals, outcomes
from snnaudit.fairness.images import Images
from snnaudit.fairness.outcomes import UNKNOWN, Answers
from snnaudit.fairness.records import gap_record, rate_records
from snnaudit.fairness.tally import ALPHA, Grouping, Tally
from snnaudit.schema.measures import Intersection, Subgroup

MAX_SUBGROUPS = 1000


def intersect(images: Images, run: Answers) -> tuple[Intersection, ...]:
    if images.info.target is None:
        return ()
    groupings = {images.info.target: images.by_label, **images.groupings}
    accuracy = outcomes.rate(run, "accuracy")
    found = []
    for attributes in images.info.intersections:
        if not groupings.keys() >= set(attributes):
            continue
        first, second = (groupings[attribute] for attribute in attributes)
        pairs = list(product(first.names, second.names))
        if len(pairs) > MAX_SUBGROUPS:
            continue
        known = (first.codes != UNKNOWN) & (second.codes != UNKNOWN)
        codes = np.where(known, first.codes * len(second.names) + second.codes, UNKNOWN)
        tally = Grouping(tuple(map(" × ".join, pairs)), codes, images.people).tally(accuracy)
        occupied = [pair for pair, total in zip(pairs, tally.total, strict=True) if total]
        worst, behind = _lagging(tally.occupied())
        subgroups = zip(pairs, rate_records(tally), strict=True)
        found.append(
            Intersection(
                attributes=attributes,
                subgroups=tuple(Subgroup(groups=pair, accuracy=rate) for pair, rate in subgroups),
                gap=gap_record([tally])[0],
                worst=None if worst is None else occupied[worst],
                behind=tuple(occupied[index] for index in behind),
            )
        )
    return tuple(found)


def _lagging(tally: Tally) -> tuple[int | None, list[int]]:
    """The subgroup that is below each other one, and those below the rest taken together.

    Both tests are corrected for the number of subgroups, since any of them could be named.
    """
    count = len(tally.names)
    if count < 2:
        return None, []
    critical = -ndtri(1 - ALPHA / count / 2)
    own = tally.normal()
    ahead = intervals.differences(own, own, critical) > 0
    worst = np.flatnonzero(ahead.sum(axis=0) == count - 1)

    usable = np.isfinite(tally.design)
    weighted = (tally.total * np.where(usable, tally.design, tally.total)).astype(float)
    others = tally.counts.sum(axis=0) - tally.counts
    design = (weighted.sum() - weighted) / others.sum(axis=1)
    rest = replace(tally, counts=others, design=design).normal()
    error = np.sqrt(own.variance + rest.variance)
    lead = rest.centre - own.centre + critical * error - own.slack - rest.slack
    # Shrinking a small, flawless subgroup towards one half must not put it behind.
    behind = (lead > 0) & (tally.values < rest.centre)
    order = tally.values.argsort(kind="stable")
    return (int(worst[0]) if len(worst) else None), [int(i) for i in order if behind[i]]
