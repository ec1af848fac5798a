"""Groups side by side, within one run."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from snnaudit.report.page import macro
from snnaudit.report.plots import Axis, Cell, Interval, Scale, heat_map, interval_plot, shortfall
from snnaudit.report.view import DatasetView
from snnaudit.report.wording import (
    bounds,
    change,
    percent,
    run_name,
    sentence_case,
    with_bounds,
    words,
)
from snnaudit.schema.measures import METRIC_NAMES, RATE_NAMES, Group, Intersection, Metric, Run
from snnaudit.schema.result import Check, Result

MOST_ON_FIRST_SCREEN = 20


def leading_plot(result: Result, views: Sequence[DatasetView]) -> Markup:
    """The groups behind the first reason, or else accuracy by group."""
    checks = {check.id: check for check in result.checks}
    cited = (checks[name] for reason in result.findings.reasons for name in reason.checks)
    check = next(cited, result.checks[0])
    view = next(view for view in views if view.name == check.run.dataset)
    run = view.runs.get((check.run.condition, check.run.hardware), view.first)
    attribute = check.attribute or view.leading[0]
    if len(run.groups[attribute]) > MOST_ON_FIRST_SCREEN:
        return Markup()
    where = f"by {words(attribute)}: {run_name(run)}"
    if check.kind == "uneven_effect" and (effect := run.effect("condition")):
        rows = [
            Interval.of(group.name, group.accuracy_change)
            for group in effect.attributes[attribute].groups
        ]
        return interval_plot(f"Change in accuracy {where}", rows, Axis(label=change), reference=0)
    metric = check.metric or "accuracy"
    if not run.gaps[attribute][metric].applicable:
        metric = "accuracy"
    return _rates(f"{_rate_name(run, attribute, metric)} {where}", run.groups[attribute], metric)


def rate_plots(run: Run, attribute: str) -> Iterator[tuple[Markup, str]]:
    """A plot of each metric's rates, and a line about their gap."""
    for metric, gap in run.gaps[attribute].items():
        if not gap.applicable:
            continue
        line = f"{sentence_case(METRIC_NAMES[metric])} gap: {with_bounds(gap)}."
        if gap.ratio and metric == "statistical_parity":
            line += f" Lowest over highest: {with_bounds(gap.ratio, percent)}."
        yield _rates(_rate_name(run, attribute, metric), run.groups[attribute], metric), line
    own = run.label_gaps.get(attribute)
    if own and own.applicable and own.value is not None:
        rows = [
            Interval.of(group.name, group.label_rate)
            for group in run.groups[attribute]
            if group.label_rate
        ]
        plot = interval_plot(f"Share labelled “{own.of_class}”", rows, Axis(label=percent))
        yield plot, f"A perfect model would have this parity gap: {with_bounds(own)}."


def check_plot(check: Check, peers: Sequence[Check]) -> Markup:
    """The check's bounds and tolerance, on a scale shared with the checks of its kind."""
    if check.tolerance is None:
        return Markup()
    alike = [peer for peer in peers if peer.kind == check.kind]
    ends = [end for peer in alike for end in (peer.value, peer.low, peer.high, peer.tolerance)]
    scale = Scale(Axis(include=(0, 2 * min(check.tolerance, 0.5))), ends)
    return macro("whisker")(scale, check.value, check.low, check.high, check.tolerance)


def confusion_matrix(run: Run, attribute: str, classes: Sequence[str]) -> Markup:
    rows = [
        (group.name, [_share(count, group.images) for count in group.predicted])
        for group in run.groups[attribute]
    ]
    return heat_map("Confusion matrix: what each group was taken for", "Label", classes, rows)


def intersection_map(run: Run, intersection: Intersection) -> Markup:
    rates = {subgroup.groups: subgroup.accuracy for subgroup in intersection.subgroups}
    heat = shortfall([rate.value for rate in rates.values()])
    cells = {
        pair: Cell(
            "▼ " * (pair in intersection.behind) + percent(rate.value),
            heat(rate.value),
            f"{bounds(rate, percent)}\n{rate.total:,} images",
        )
        for pair, rate in rates.items()
        if rate.total
    }
    firsts, seconds = (list(dict.fromkeys(pair[side] for pair in rates)) for side in (0, 1))
    first, second = map(words, intersection.attributes)
    return heat_map(
        f"Accuracy by {first} and {second}: {run_name(run)}",
        first,
        seconds,
        [(row, [cells.get((row, column)) for column in seconds]) for row in firsts],
    )


def _rates(title: str, groups: Sequence[Group], metric: Metric) -> Markup:
    rows = [
        Interval.of(group.name, rate, f"n = {rate.total:,}")
        for group in groups
        if (rate := group.rates.get(metric))
    ]
    return interval_plot(title, rows, Axis(label=percent, span=0.2))


def _rate_name(run: Run, attribute: str, metric: Metric) -> str:
    of_class = run.gaps[attribute][metric].of_class
    named = f" for “{of_class}”" if of_class and metric != "accuracy" else ""
    return sentence_case(RATE_NAMES[metric]) + named


def _share(count: int, total: int) -> Cell | None:
    return Cell(percent(count / total), count / total, f"{count:,}") if total else None
