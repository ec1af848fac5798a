"""Runs side by side: conditions, hardware and the baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from markupsafe import Markup

from snnaudit.report.plots import Axis, Cell, Point, Series, excess, heat_map, line_plot, shortfall
from snnaudit.report.view import DatasetView
from snnaudit.report.wording import bounds, change, percent, points
from snnaudit.schema.measures import Effect, Run
from snnaudit.text import words


def heat_maps(view: DatasetView) -> Iterator[Markup]:
    if not view.labelled:
        yield _flip_map(view)
        return
    heat = shortfall([run.accuracy for run in view.runs.values()])
    yield _map(
        "Accuracy, and how each run's checks came out",
        view,
        lambda run: Cell(
            percent(run.accuracy),
            heat(run.accuracy),
            outcome=view.outcome(run.hardware, run.condition),
        ),
    )
    yield from (_gap_map(view, attribute) for attribute in view.leading)


def dose_responses(view: DatasetView, hardware: str) -> Iterator[Markup]:
    """For each condition that ran at several strengths, its effect on each group."""
    families: dict[str, dict[float, Effect]] = defaultdict(dict)
    for run, effect in view.effects("condition", hardware):
        family, _, strength = run.condition.partition(":")
        try:
            families[family][float(strength)] = effect
        except ValueError:
            continue
    for family, effects in families.items():
        for attribute in view.leading if len(effects) > 1 else ():
            x = Axis("Degrees of hue" if family == "hue" else "Strength")
            if view.labelled:
                yield line_plot(
                    f"Effect of {family} on accuracy, by {words(attribute)}",
                    _responses(family, effects, attribute, "accuracy_change"),
                    x,
                    Axis("Change in points", change, span=0.1),
                    reference=0,
                )
            yield line_plot(
                f"Predictions that {family} flips, by {words(attribute)}",
                _responses(family, effects, attribute, "flip_rate"),
                x,
                Axis("Share of images", percent, include=(0, 0.05)),
            )


def _responses(family: str, effects: dict[float, Effect], attribute: str, of: str) -> list[Series]:
    # No turn of hue is the original image. Other conditions need have no such strength.
    origin = [Point(0, 0, 0, 0)] if family == "hue" and 0 not in effects else []
    lines: dict[str, list[Point]] = defaultdict(lambda: list(origin))
    for strength, effect in effects.items():
        for group in effect.attributes[attribute].groups:
            estimate = getattr(group, of)
            lines[group.name].append(Point(strength, estimate.value, estimate.low, estimate.high))
    return [Series(name, sorted(line, key=lambda point: point.x)) for name, line in lines.items()]


def _gap_map(view: DatasetView, attribute: str) -> Markup:
    heat = excess([run.gaps[attribute]["accuracy"].value for run in view.runs.values()])

    def cell(run: Run) -> Cell:
        gap = run.gaps[attribute]["accuracy"]
        return Cell(points(gap.value), heat(gap.value), bounds(gap))

    return _map(f"Accuracy gap by {words(attribute)}, in points", view, cell)


def _flip_map(view: DatasetView) -> Markup:
    pairs = [*view.effects("hardware"), *view.effects("condition")]
    flips = {(run.condition, run.hardware): effect.flip_rate for run, effect in pairs}
    heat = excess([rate.value for rate in flips.values()])

    def cell(run: Run) -> Cell | None:
        rate = flips.get((run.condition, run.hardware))
        return Cell(percent(rate.value), heat(rate.value), bounds(rate, percent)) if rate else None

    return _map("Predictions flipped by the condition, or else by the chip", view, cell)


def _map(title: str, view: DatasetView, cell: Callable[[Run], Cell | None]) -> Markup:
    cells = {key: cell(run) for key, run in view.runs.items()}
    rows = [
        (condition, [cells.get((condition, hardware)) for hardware in view.hardware])
        for condition in view.conditions
    ]
    return heat_map(title, "Condition", view.hardware, rows)
