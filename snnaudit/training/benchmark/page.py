"""benchmark.html: the paper's Tables 2 to 6 and Figures 3 and 5, for each data set."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from markupsafe import Markup

from snnaudit.report import plots, wording
from snnaudit.report.page import render_page
from snnaudit.report.plots import Axis, Cell, Interval, Point, Series
from snnaudit.schema.measures import FLOAT, Estimate
from snnaudit.text import words
from snnaudit.training.benchmark.tables import MEASURES, Trial, over_seeds

FIRST_EPOCHS = 10
PAPERS_MEASURES = ("accuracy", "statistical_parity", "equal_opportunity")

_ACCURACY = Axis("Accuracy", wording.percent, span=0.1)


@dataclass(frozen=True)
class Row:
    """One baseline on one data set, over all seeds."""

    name: str
    trials: Sequence[Trial]

    @property
    def first(self) -> Trial:
        return self.trials[0]

    def measures(self, hardware: str) -> dict[str, Estimate]:
        return _merged(trial.measures(hardware) for trial in self.trials)

    def groups(self, hardware: str) -> dict[str, Estimate]:
        return _merged(trial.group_accuracies(hardware) for trial in self.trials)

    def curves(self) -> dict[str, list[float | None]]:
        """Each group's accuracy after each epoch."""
        epochs = [
            _merged({name: Estimate(value=v) for name, v in e.by_group.items()} for e in seeds)
            for seeds in zip(*(trial.result.model.history for trial in self.trials), strict=True)
        ]
        return {group: [epoch[group].value for epoch in epochs] for group in epochs[0]}

    def group_plot(self) -> Markup:
        rows = [Interval.of(group, accuracy) for group, accuracy in self.groups(FLOAT).items()]
        overall = self.measures(FLOAT)["accuracy"].value
        return plots.interval_plot("Accuracy by group", rows, _ACCURACY, reference=overall)

    def curve_plot(self) -> Markup:
        series = [
            Series(group, [Point(epoch, value) for epoch, value in enumerate(curve, 1)])
            for group, curve in self.curves().items()
        ]
        epochs = Axis("Epoch", ticks=plots.whole_ticks(len(series[0].points)))
        return plots.line_plot("Accuracy during training", series, epochs, _ACCURACY)

    def epoch_table(self) -> Markup:
        curves = {group: curve[:FIRST_EPOCHS] for group, curve in self.curves().items()}
        heat = plots.shortfall(value for curve in curves.values() for value in curve)
        rows = [
            (group, [self.cell(v, heat, "", "epochs", group, at) for at, v in enumerate(curve)])
            for group, curve in curves.items()
        ]
        numbers = [str(epoch) for epoch in range(1, len(rows[0][1]) + 1)]
        return plots.heat_map("Accuracy after the first epochs", "Group", numbers, rows)

    def cell(self, value: float | None, heat: plots.Heat, note: str, *in_paper: Any) -> Cell:
        paper = self.first.published(*in_paper) if in_paper else None
        notes = [note, "" if paper is None else f"paper {wording.percent(paper)}"]
        return Cell(wording.percent(value), heat(value), "; ".join(filter(None, notes)))


@dataclass(frozen=True)
class Section:
    name: str
    rows: Sequence[Row]

    @property
    def first(self) -> Trial:
        return self.rows[0].first

    def measured(self, hardware: str) -> list[str]:
        """The measures that exist for this task."""
        figures = [row.measures(hardware) for row in self.rows]
        return [name for name in MEASURES if any(f[name].value is not None for f in figures)]

    def published(self, hardware: str) -> Sequence[str]:
        known = any(row.first.published("overall", "accuracy") for row in self.rows)
        return PAPERS_MEASURES if known and hardware == FLOAT else ()

    def group_table(self, hardware: str) -> Markup:
        accuracies = [row.groups(hardware) for row in self.rows]
        rows = []
        for row, groups in zip(self.rows, accuracies, strict=True):
            heat = plots.shortfall(accuracy.value for accuracy in groups.values())
            cells = [
                row.cell(
                    accuracy.value,
                    heat,
                    wording.bounds(accuracy),
                    *(("groups", group) if hardware == FLOAT else ()),
                )
                for group, accuracy in groups.items()
            ]
            rows.append((row.name, cells))
        title = f"Accuracy by {words(self.first.attribute)} on {hardware}"
        return plots.heat_map(title, "Baseline", list(accuracies[0]), rows)

    def frontier_plot(self, hardware: str) -> Markup:
        gap = "equal_opportunity"
        gap = gap if gap in self.measured(hardware) else "accuracy_gap"
        points = {}
        for row in self.rows:
            figures = row.measures(hardware)
            if (accuracy := figures["accuracy"].value) is not None:
                points[row.name] = Point(
                    accuracy, figures[gap].value, figures[gap].low, figures[gap].high
                )
        return plots.scatter_plot(
            f"Accuracy against gap on {hardware}",
            [Series(name, [point]) for name, point in points.items()],
            Axis("Accuracy", wording.percent),
            Axis(f"{MEASURES[gap]}, points", wording.points, include=(0,)),
            frontier=frontier(points.values()),
        )


def frontier(points: Iterable[Point]) -> list[Point]:
    """The points that no other matches in accuracy (x) with a smaller gap (y)."""
    best: list[Point] = []
    least = math.inf
    for x, y in sorted((-point.x, point.y) for point in points if point.y is not None):
        if y < least:
            best.append(Point(-x, least := y))
    return best


def render(trials: Sequence[Trial], preset: str) -> str:
    sections = [
        Section(name, [Row(*baseline) for baseline in _grouped(own, "baseline")])
        for name, own in _grouped(trials, "dataset")
    ]
    return render_page(
        Path(__file__).with_name("benchmark.html"),
        sections=sections,
        preset=preset,
        seeds=list(dict.fromkeys(trial.seed for trial in trials)),
        names=MEASURES,
    )


def _grouped(trials: Sequence[Trial], key: str) -> list[tuple[str, list[Trial]]]:
    return [(name, list(own)) for name, own in groupby(trials, attrgetter(key))]


def _merged(seeds: Iterable[dict[str, Estimate]]) -> dict[str, Estimate]:
    tables = list(seeds)
    return {name: over_seeds([table[name] for table in tables]) for name in tables[0]}
