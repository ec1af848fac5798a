"""Groups side by side, within one run."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from snnaudit.fairness.evidence import MIN_IMAGES
from snnaudit.report.page import macro
from snnaudit.report.plots import Axis, Cell, Interval, Scale, heat_map, interval_plot, shortfall
from snnaudit.report.view import DatasetView
from snnaudit.report.wording import bounds, change, percent, ratio, run_name, with_bounds
from snnaudit.schema.measures import METRIC_NAMES, RATE_NAMES, Group, Intersection, Metric, Run
from snnaudit.schema.result import Check, Result
from snnaudit.text import sentence_case, words

MOST_ON_FIRST_SCREEN = 20
PAIRED = {"uneven_effect": "condition", "chip_cost": "hardware", "regression": "baseline"}
MEANINGS: dict[Metric, str] = {
    "accuracy": "How often the model was right.",
    "statistical_parity": "How often the model said “{}”.",
    "equal_opportunity": "How often the model recognised an image that is “{}”.",
    "false_positive_rate": "How often the model said “{}” of an image that is not.",
}


def leading_plot(result: Result, views: Sequence[DatasetView]) -> tuple[Markup, str] | None:
    """The groups behind the first reason, and what the plot means."""
    checks = {check.id: check for check in result.checks}
    cited = (checks[name] for reason in result.findings.reasons for name in reason.checks)
    check = next(cited, result.checks[0])
    view = next(view for view in views if view.name == check.run.dataset)
    run = view.runs.get((check.run.condition, check.run.hardware), view.first)
    if not view.leading:
        return None
    attribute, metric = check.attribute or view.leading[0], check.metric or "accuracy"
    gap = run.gaps[attribute][metric]
    if not gap.applicable or len(run.groups[attribute]) > MOST_ON_FIRST_SCREEN:
        return None
    where = f"by {words(attribute)}, on {run_name(run)}"
    if metric == "accuracy" and (effect := run.effect(PAIRED.get(check.kind, ""))):
        rows = [
            Interval.of(group.name, group.accuracy_change, marked=group.name == check.harmed)
            for group in effect.attributes[attribute].groups
        ]
        axis = Axis(label=change, span=0.1)
        plot = interval_plot(f"Change in accuracy {where}", rows, axis, reference=0)
        return plot, "How many more images in a hundred were judged rightly, or how many fewer."
    title = f"{_rate_name(run, attribute, metric)} {where}"
    plot = _rates(title, run.groups[attribute], metric, check.harmed)
    return plot, MEANINGS[metric].format(gap.of_class)


def rate_plots(run: Run, attribute: str) -> Iterator[tuple[Markup, str]]:
    """A plot of each metric's rates, and a line about their gap."""
    for metric, gap in run.gaps[attribute].items():
        if not gap.applicable:
            continue
        line = f"{sentence_case(METRIC_NAMES[metric])} gap: {with_bounds(gap)}."
        if metric == "statistical_parity":
            own = run.label_gaps.get(attribute)
            if own and own.value is not None:
                line += f" The labels' own: {with_bounds(own)}."
            if gap.ratio:
                line += f" Lowest rate over highest: {with_bounds(gap.ratio, ratio)}."
        yield _rates(_rate_name(run, attribute, metric), run.groups[attribute], metric), line


def check_plot(check: Check, peers: Sequence[Check]) -> Markup:
    """The check's bounds about its tolerance, on a scale shared with the checks that are alike."""
    tolerance = check.tolerance or 0
    alike = (peer for peer in peers if (peer.must_be, peer.tolerance) == (check.must_be, tolerance))
    ends = (end for peer in alike for end in (peer.value, peer.low, peer.high) if end is not None)
    reach = 1.1 * max(abs(end - tolerance) for end in (0, *ends))
    return macro("check_plot")(
        check, Scale(Axis(ticks=(tolerance - reach, tolerance + reach)), [tolerance])
    )


def confusion_matrix(run: Run, attribute: str, classes: Sequence[str]) -> Markup:
    rows = [
        (group.name, [_share(count, group.images) for count in group.predicted])
        for group in run.groups[attribute]
    ]
    return heat_map("Confusion matrix: what each group was taken for", "Label", classes, rows)


def intersection_map(run: Run, intersection: Intersection) -> Markup:
    rates = {subgroup.groups: subgroup.accuracy for subgroup in intersection.subgroups}
    solid = {pair: rate.value for pair, rate in rates.items() if rate.total >= MIN_IMAGES}
    heat = shortfall(solid.values())
    cells = {
        pair: Cell(
            "▼ " * (pair in intersection.behind) + percent(rate.value),
            heat(solid.get(pair)),
            f"{bounds(rate)}\nn = {rate.total:,}",
        )
        for pair, rate in rates.items()
        if rate.total
    }
    firsts, seconds = (list(dict.fromkeys(pair[side] for pair in rates)) for side in (0, 1))
    first, second = map(words, intersection.attributes)
    return heat_map(
        f"Accuracy by {first} and {second}: {run_name(run)}",
        sentence_case(first),
        seconds,
        [(row, [cells.get((row, column)) for column in seconds]) for row in firsts],
    )


def _rates(
    title: str, groups: Sequence[Group], metric: Metric, harmed: str | None = None
) -> Markup:
    rows = []
    for group in groups:
        rate = group.rates[metric]
        note = f"n = {rate.total:,}"
        if metric == "statistical_parity" and group.label_rate and group.label_rate.total:
            note = f"labels: {percent(group.label_rate.value)}"
        rows.append(Interval.of(group.name, rate, note, marked=group.name == harmed))
    return interval_plot(title, rows, Axis(label=percent, span=0.2))


def _rate_name(run: Run, attribute: str, metric: Metric) -> str:
    of_class = run.gaps[attribute][metric].of_class
    named = f" for “{of_class}”" if of_class and metric != "accuracy" else ""
    return sentence_case(RATE_NAMES[metric]) + named


def _share(count: int, total: int) -> Cell | None:
    return Cell(percent(count / total), count / total, f"{count:,}") if total else None
