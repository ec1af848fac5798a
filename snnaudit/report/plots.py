"""Plots as inline SVG. Positions are percentages, so a plot stretches while its text does not."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from snnaudit.report.page import macro
from snnaudit.report.wording import Writer, number
from snnaudit.schema.measures import Estimate

SHADES = 7
LEAST_HEAT_RANGE = 0.25
"""Shades cover at least this range of rates, so that noise does not look like a finding."""

Heat = Callable[[float | None], float | None]


@dataclass(frozen=True)
class Axis:
    title: str = ""
    label: Writer = number
    include: tuple[float, ...] = ()
    """Values that the axis reaches whatever the data, such as 0."""
    ticks: Sequence[float] | None = None
    """By default, a few round numbers."""
    span: float = 0
    """The least range of rates to cover, so that a small difference looks small."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]


@dataclass(frozen=True)
class Interval:
    name: str
    value: float | None
    low: float | None = None
    high: float | None = None
    note: str = ""
    marked: bool = False
    """Set apart in bold, as the group that a finding is about."""

    @classmethod
    def of(cls, name: str, estimate: Estimate, note: str = "", marked: bool = False) -> "Interval":
        return cls(name, estimate.value, estimate.low, estimate.high, note, marked)


@dataclass(frozen=True)
class Cell:
    text: str
    heat: float | None = None
    """From 0, the palest shade, to 1."""
    note: str = ""
    outcome: str | None = None

    @property
    def shade(self) -> int | None:
        return None if self.heat is None else min(int(max(self.heat, 0) * SHADES), SHADES - 1)


class Scale:
    """Places values along an axis, from 0 to 100."""

    def __init__(self, axis: Axis, values: Iterable[float | None]) -> None:
        known = [value for value in (*values, *axis.include) if value is not None] or [0, 1]
        low, high = min(known), max(known)
        if high - low < axis.span:
            floor = 0 if low >= 0 else -1
            low = min(max((low + high - axis.span) / 2, floor), 1 - axis.span)
            high = low + axis.span
        ticks = axis.ticks or round_ticks(low, high)
        self.axis = axis
        self.low, self.high = min(*known, *ticks), max(*known, *ticks)
        self.ticks = [(self(tick), axis.label(tick)) for tick in ticks]

    def __call__(self, value: float) -> float:
        if self.high == self.low:
            return 50
        return round(100 * (value - self.low) / (self.high - self.low), 1)


def round_ticks(low: float, high: float) -> list[float]:
    """Two to six multiples of 1, 2 or 5 times a power of ten, which enclose the range."""
    rough = max(high - low, abs(high) / 25, 1e-2) / 4
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
    return [round(index * step, 12) for index in range(first, max(last, first + 1) + 1)]


def whole_ticks(last: int, first: int = 1) -> range:
    """At most eight whole numbers, for an axis of epochs, layers or time steps."""
    return range(first, last + 1, math.ceil((last - first + 1) / 8))


def shortfall(rates: Iterable[float | None]) -> Heat:
    """Heat for rates of which the lowest is the worst."""
    known = [rate for rate in rates if rate is not None] or [0]
    best, extent = max(known), max(max(known) - min(known), LEAST_HEAT_RANGE)
    return lambda rate: None if rate is None else (best - rate) / extent


def excess(gaps: Iterable[float | None]) -> Heat:
    """Heat for figures that should be zero."""
    extent = max(LEAST_HEAT_RANGE, *(gap or 0 for gap in gaps), 0)
    return lambda gap: None if gap is None else gap / extent


def interval_plot(
    title: str, rows: Sequence[Interval], axis: Axis, *, reference: float | None = None
) -> Markup:
    """A table with a dot and its interval on each row, and a dashed line at `reference`."""
    ends = [end for row in rows for end in (row.value, row.low, row.high)]
    return macro("interval_plot")(title, rows, Scale(axis, [*ends, reference]), reference)


def line_plot(
    title: str, series: Sequence[Series], x: Axis, y: Axis, *, reference: float | None = None
) -> Markup:
    """A line for each series, in a band where its points have intervals."""
    return macro("line_plot")(title, series, *_scales(series, x, y, reference), reference)


def scatter_plot(
    title: str, series: Sequence[Series], x: Axis, y: Axis, *, frontier: Sequence[Point] = ()
) -> Markup:
    """Points with upright intervals, and a dashed line through `frontier`."""
    return macro("scatter_plot")(title, series, *_scales(series, x, y), frontier)


def heat_map(
    title: str,
    corner: str,
    columns: Sequence[str],
    rows: Sequence[tuple[str, Sequence[Cell | None]]],
) -> Markup:
    """A shaded table. Every cell prints its value, so the shade is never the only cue."""
    return macro("heat_map")(title, corner, columns, rows)


def _scales(
    series: Sequence[Series], x: Axis, y: Axis, reference: float | None = None
) -> tuple[Scale, Scale]:
    points = [point for line in series for point in line.points]
    heights = [height for point in points for height in (point.y, point.low, point.high)]
    return Scale(x, (point.x for point in points)), Scale(y, [*heights, reference])
