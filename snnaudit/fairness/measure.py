"""One run's figures: rates by group, their gaps, and what the data covers."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from snnaudit.fairness import intervals, outcomes
from snnaudit.fairness.images import Audited, Images
from snnaudit.fairness.intersections import intersect
from snnaudit.fairness.intervals import figures
from snnaudit.fairness.outcomes import UNKNOWN, Answers
from snnaudit.fairness.records import gap_record, rate_records
from snnaudit.fairness.tally import Tally
from snnaudit.schema.measures import (
    METRIC_NAMES,
    ORIGINAL,
    Coverage,
    Estimate,
    Gap,
    Group,
    GroupCoverage,
    Metric,
    Rate,
    Run,
    RunKey,
)


def rate_tallies(images: Images, run: Answers, attribute: str, metric: Metric) -> list[Tally]:
    """A tally for each of `images.targets(metric)`."""
    grouping = images.groupings[attribute]
    return [grouping.tally(outcomes.rate(run, metric, one)) for one in images.targets(metric)]


def accuracy_tally(images: Images, run: Answers) -> Tally:
    return images.everyone.tally(outcomes.rate(run, "accuracy"))


def recall_tally(images: Images, run: Answers) -> Tally:
    """Accuracy within each class."""
    tally = images.by_label.tally(outcomes.rate(run, "accuracy"))
    # One person may appear in several classes, which only the overall design effect sees.
    return replace(tally, design=np.maximum(tally.design, accuracy_tally(images, run).design))


def chance(recalls: Tally) -> float | None:
    classes = len(recalls.occupied().names)
    return 1 / classes if classes > 1 else None


def measure_run(images: Images, key: RunKey, run: Answers) -> Run:
    gaps, groups, label_gaps = {}, {}, {}
    for attribute in images.groupings:
        gaps[attribute], groups[attribute], label_gaps[attribute] = _by(images, run, attribute)
    overall = rate_records(accuracy_tally(images, run))[0]
    recalls = recall_tally(images, run).known().occupied()
    return Run(
        **key.model_dump(),
        images=int(run.answered.sum()),
        accuracy=overall.value,
        gaps=gaps,
        overall=overall,
        balanced_accuracy=Estimate(**figures(intervals.mean(recalls))),
        chance=chance(recalls),
        tied=int(run.tied.sum()),
        groups=groups,
        label_gaps=label_gaps,
        intersections=intersect(images, run) if key.condition == ORIGINAL else (),
    )


def _by(
    images: Images, run: Answers, attribute: str
) -> tuple[dict[Metric, Gap], tuple[Group, ...], Gap]:
    grouping, classes = images.groupings[attribute], images.classes
    gaps = dict.fromkeys(METRIC_NAMES, Gap(applicable=False))
    rates: dict[Metric, list[Rate]] = {}
    for metric in METRIC_NAMES:
        if images.applies(metric, attribute):
            tallies = rate_tallies(images, run, attribute, metric)
            gap, part = gap_record(tallies)
            of_class = None if metric == "accuracy" else classes[images.targets(metric)[part]]
            gaps[metric] = gap.model_copy(update={"of_class": of_class})
            rates[metric] = rate_records(tallies[part])

    labelled = run.answered & (run.label != UNKNOWN)
    label_gap, label_rates = Gap(applicable=False), None
    if images.info.target is not None and (name := gaps["statistical_parity"].of_class):
        tally = grouping.tally(outcomes.certain(labelled, run.label == classes.index(name)))
        label_gap = gap_record([tally])[0].model_copy(update={"of_class": name})
        label_rates = rate_records(tally)

    width = len(classes)
    predicted = grouping.table(run.answered, run.prediction, width)
    cells = run.label.astype(int) * width + run.prediction
    confusion = grouping.table(labelled, cells, width**2).reshape(-1, width, width)
    tied = grouping.count(run.tied)
    groups = tuple(
        Group(
            name=name,
            images=predicted[index].sum(),
            tied=tied[index],
            rates={metric: records[index] for metric, records in rates.items()},
            label_rate=label_rates[index] if label_rates else None,
            predicted=predicted[index].tolist(),
            confusion=None if images.info.target is None else confusion[index].tolist(),
        )
        for index, name in enumerate(grouping.names)
    )
    return gaps, groups, label_gap


def measure_coverage(audited: Audited, gated: Collection[str | None]) -> list[Coverage]:
    """An image counts as missing or unreadable if it is so in any run."""
    images, runs = audited.images, audited.runs.values()
    unreadable = np.any([run.unreadable for run in runs], axis=0)
    missing = np.any([run.listed & ~run.answered for run in runs], axis=0) & ~unreadable
    labelled = images.label != UNKNOWN
    unlabelled = ~labelled & ~missing & ~unreadable & (images.info.target is not None)
    kinds = {"missing": missing, "unreadable": unreadable, "unlabelled": unlabelled}
    coverage = []
    for attribute, grouping in images.groupings.items():
        listed = grouping.count(np.ones_like(labelled))
        counts = {kind: grouping.count(among) for kind, among in kinds.items()}
        labels = grouping.table(labelled, images.label, len(images.classes))
        people = images.column("identity").groupby(grouping.codes).nunique()
        rows = [*enumerate(grouping.names), *([(UNKNOWN, None)] if listed[UNKNOWN] else [])]
        groups = tuple(
            GroupCoverage(
                name=name,
                images=listed[index],
                **{kind: count[index] for kind, count in counts.items()},
                identities=people.get(index, 0) if images.info.has_identities else None,
                labels=labels[index].tolist(),
            )
            for index, name in rows
        )
        coverage.append(
            Coverage(
                dataset=images.info.name,
                attribute=attribute,
                gated=attribute in gated,
                label_is_group=attribute in images.label_is_group,
                groups=groups,
            )
        )
    return coverage
