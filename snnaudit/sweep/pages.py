"""A sweep's files, and its form in a terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup
from rich import box
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.table import Table
from rich.text import Text

from snnaudit.report import plots, wording
from snnaudit.report.folder import is_page, starts_with
from snnaudit.report.page import render_page
from snnaudit.report.spreadsheet import render_csv
from snnaudit.report.terminal import COLOURS, WIDTH
from snnaudit.schema.measures import Estimate, Metric
from snnaudit.sweep.findings import shows_loss
from snnaudit.sweep.records import Curve, Setting, Sweep

FILES = {
    "sweep.json": starts_with(rb'\{\s*"schema": \d+,\s*"hardware": .*\s*"conclusions": '),
    "sweep.html": is_page,
    "sweep.csv": starts_with(rb'\xef\xbb\xbf"limit","setting","verdict","dataset",'),
}
GAPS: dict[Metric, str] = {
    "accuracy": "accuracy gap",
    "equal_opportunity": "opportunity gap",
    "false_positive_rate": "false-pos. gap",
}
FIGURES = ("accuracy", *GAPS.values())


def figures(setting: Setting, dataset: str, attribute: str) -> list[Estimate]:
    run = setting.runs[dataset]
    return [run.overall, *(run.gaps[attribute][metric] for metric in GAPS)]


def contents(sweep: Sweep) -> dict[str, str]:
    template = Path(__file__).with_name("sweep.html")
    helpers = {"figures": figures, "curve_plots": _curve_plots, "costs": _costs}
    return {
        "sweep.json": sweep.model_dump_json(indent=2) + "\n",
        "sweep.html": render_page(template, sweep=sweep, FIGURES=FIGURES, **helpers),
        "sweep.csv": render_csv(_CSV_HEADER, _csv_rows(sweep)),
    }


_CSV_HEADER = (
    *("limit", "setting", "verdict", "dataset", "attribute", "chip_share"),
    *(
        f"{figure}{end}"
        for figure in ("accuracy", *(f"{metric}_gap" for metric in GAPS))
        for end in ("", "_low", "_high")
    ),
)


def _csv_rows(sweep: Sweep) -> Iterator[list[object]]:
    rows = [("none", sweep.unlimited), ("none", sweep.profile)]
    rows += [(curve.limit, setting) for curve in sweep.curves for setting in curve.settings]
    for limit, setting in rows + [("alone", part) for part in sweep.parts]:
        for where in sweep.gated:
            numbers = (n for e in figures(setting, *where) for n in (e.value, e.low, e.high))
            placed = setting.deployments.get(where[0])
            yield [
                limit,
                setting.name,
                setting.verdict,
                *where,
                placed and placed.chip_share,
                *numbers,
            ]


def _curve_plots(sweep: Sweep, curve: Curve, dataset: str, attribute: str) -> list[Markup]:
    """Accuracy against float's, then the gaps."""
    numeric = [value for value in curve.values if not isinstance(value, str)]
    places = numeric or range(len(curve.values))
    names = {place: setting.name for place, setting in zip(places, curve.settings, strict=True)}
    x = plots.Axis(curve.limit, lambda place: names.get(place) or wording.number(place))  # type: ignore[arg-type]
    if not any(isinstance(place, float) for place in places) and len(places) <= 8:
        x = plots.Axis(x.title, x.label, ticks=sorted(places))
    columns = zip(
        *(figures(setting, dataset, attribute) for setting in curve.settings), strict=True
    )
    series = [
        plots.Series(
            name,
            [plots.Point(p, e.value, e.low, e.high) for p, e in zip(places, column, strict=True)],
        )
        for name, column in zip(FIGURES, columns, strict=True)
    ]
    in_float = sweep.unlimited.runs[dataset].accuracy
    accuracy = plots.Axis("accuracy", wording.percent, span=0.1)
    gaps = plots.Axis("points", wording.points, include=(0,))
    return [
        plots.line_plot("Accuracy (dashed: in float)", series[:1], x, accuracy, reference=in_float),
        plots.line_plot(f"Gaps by {attribute}", series[1:], x, gaps),
    ]


def _changes(sweep: Sweep, dataset: str, attribute: str) -> dict[str, list[Estimate]]:
    """For everyone and each group, the change in accuracy under each part and under them all."""
    changes: dict[str, list[Estimate]] = {}
    for setting in (*sweep.parts, sweep.profile):
        effect = setting.runs[dataset].effect("hardware")
        assert effect is not None
        changes.setdefault("(everyone)", []).append(effect.accuracy_change)
        for group in effect.attributes[attribute].groups:
            changes.setdefault(group.name, []).append(group.accuracy_change)
    return changes


def _part_names(sweep: Sweep) -> list[str]:
    return [*(part.name for part in sweep.parts), "all together"]


def _costs(sweep: Sweep, dataset: str, attribute: str) -> Markup:
    changes = _changes(sweep, dataset, attribute)
    heat = plots.excess(-(e.value or 0) for row in changes.values() for e in row)
    rows = [
        (
            group,
            [
                plots.Cell(
                    wording.change(e.value),
                    heat(-(e.value or 0)) if shows_loss(e) else None,
                    wording.bounds(e, wording.change),
                )
                for e in row
            ],
        )
        for group, row in changes.items()
    ]
    title = f"Change in accuracy from float on {dataset}, in points; shaded where a loss shows"
    return plots.heat_map(title, attribute, _part_names(sweep), rows)


def render_terminal(sweep: Sweep) -> RenderableType:
    blocks: list[RenderableType] = [_text(f"! {warning}") for warning in sweep.warnings]
    for dataset, attribute in sweep.gated:
        for curve in sweep.curves:
            title = f"{curve.limit} on {sweep.hardware}: {dataset}, by {attribute}"
            settings = (sweep.unlimited, *curve.settings)
            blocks += ["", _text(title, "bold"), _table(settings, dataset, attribute)]
    blocks += [
        Text("In percent and points, with 95% intervals. ✓ pass, ✗ fail, ? inconclusive", "dim")
    ]
    for dataset, attribute in sweep.gated:
        title = f"What each part of {sweep.hardware} costs alone: {dataset}, by {attribute}"
        blocks += ["", _text(title, "bold"), _cost_table(sweep, dataset, attribute)]
    blocks += [
        Text("Change in accuracy from float, in points. * The interval shows a loss.", "dim")
    ]
    blocks += ["", *map(_text, sweep.attribution)]
    blocks += ["", *(_text(sentence, "bold") for sentence in sweep.conclusions)]
    return Constrain(Group(*blocks), WIDTH)


def _table(settings: Sequence[Setting], dataset: str, attribute: str) -> Table:
    table = Table("", "", box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for name in FIGURES:
        table.add_column(name, justify="right")
    for setting in settings:
        assert setting.verdict is not None
        symbol = Text(wording.SYMBOLS[setting.verdict], COLOURS[setting.verdict])
        cells = (
            Text.assemble(wording.points(e.value), (_interval(e), "dim"))
            for e in figures(setting, dataset, attribute)
        )
        table.add_row(symbol, _text(setting.name), *cells)
    return table


def _interval(estimate: Estimate) -> str:
    span = wording.bounds(estimate).replace(" to ", "–")
    return f" ({span})" if span else ""


def _cost_table(sweep: Sweep, dataset: str, attribute: str) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
    for name in _part_names(sweep):
        table.add_column(name, justify="right", overflow="fold")
    for group, row in _changes(sweep, dataset, attribute).items():
        table.add_row(_text(group), *("*" * shows_loss(e) + wording.change(e.value) for e in row))
    return table


def _text(sentence: str, style: str = "") -> Text:
    return Text(wording.one_line(sentence), style)
