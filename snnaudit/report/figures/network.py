"""The network from inside: its spikes by group, and how each group was learnt."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from snnaudit.report.plots import (
    Axis,
    Cell,
    Point,
    Series,
    heat_map,
    line_plot,
    whole_ticks,
)
from snnaudit.report.wording import Writer, number, percent
from snnaudit.schema.activity import Activity
from snnaudit.schema.model import Epoch

ACCURACY = Axis("Accuracy", percent, span=0.1)


def layer_maps(activity: Activity) -> Iterator[Markup]:
    if activity.layers:
        yield _layer_map(
            "Firing rate: spikes per neuron and step", activity, "firing_rate", percent
        )
        yield _layer_map("Mean step of the first spike", activity, "first_spike", _step)


def early_stopping(activity: Activity) -> Markup:
    series = [
        Series(group.group, [Point(step, rate) for step, rate in enumerate(rates, 1)])
        for group in activity.groups
        if (rates := group.accuracy_by_step)
    ]
    if not series:
        return Markup()
    x = Axis("Time step", ticks=whole_ticks(len(series[0].points)))
    return line_plot("Accuracy if the network stops early", series, x, ACCURACY)


def convergence(history: Sequence[Epoch]) -> Iterator[Markup]:
    x = Axis("Epoch", ticks=whole_ticks(history[-1].epoch, history[0].epoch))
    names = dict.fromkeys(name for epoch in history for name in epoch.by_group)
    series = [
        Series(name, [Point(epoch.epoch, epoch.by_group.get(name)) for epoch in history])
        for name in names
    ]
    overall = Series("all images", [Point(epoch.epoch, epoch.accuracy) for epoch in history])
    yield line_plot("Accuracy after each epoch", [*series, overall], x, ACCURACY)
    loss = Series("", [Point(epoch.epoch, epoch.loss) for epoch in history])
    yield line_plot("Loss after each epoch", [loss], x, Axis("Loss", number, include=(0,)))


def _step(step: float | None) -> str:
    return "never" if step is None else f"{step:.2f}"


def _layer_map(title: str, activity: Activity, of: str, write: Writer) -> Markup:
    rows = []
    for index, layer in enumerate(activity.layers):
        values = [getattr(group, of)[index] for group in activity.groups]
        least = min((value for value in values if value), default=0)
        # The darkest shade is half as much again as the layer's lowest group.
        heats = [2 * (value / least - 1) if value else None for value in values]
        rows.append((layer, list(map(Cell, map(write, values), heats))))
    return heat_map(title, "Layer", [group.group for group in activity.groups], rows)
