"""The terminal report. Every string goes in as `Text`, so that rich reads no markup in it."""

import re
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from snnaudit.report.overview import Entry, Overview, footnote, overviews
from snnaudit.report.wording import SYMBOLS, one_line, tally
from snnaudit.schema.result import Result

WIDTH = 80
HARDWARE_PER_TABLE = 3
WIDEST_COLUMN = 22
MOST_REASONS = {"pass": 1, "fail": 3, "inconclusive": 2}
COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def render_terminal(result: Result) -> RenderableType:
    return Constrain(Group(*_blocks(result)), WIDTH)


def verdict_badge(result: Result) -> Text:
    return Text.assemble((f" {result.verdict.upper()} ", f"bold reverse {COLOURS[result.verdict]}"))


def _blocks(result: Result) -> Iterator[RenderableType]:
    findings = result.findings
    yield _hanging([(verdict_badge(result), _text(findings.headline, "bold"))])
    yield ""
    decisive = [reason for reason in findings.reasons if reason.outcome == result.verdict]
    shown = decisive[: MOST_REASONS[result.verdict]]
    yield _hanging((_symbol(reason.outcome), _text(reason.text)) for reason in shown)
    if rest := [reason for reason in findings.reasons if reason not in shown]:
        yield Text(f"  Further reasons in the full report: {tally(rest)}.", "dim")
    if findings.warnings:
        yield ""
        yield _hanging((Text("!", "bold yellow"), _text(note.text)) for note in findings.warnings)
    for overview in overviews(result):
        for start in range(0, len(overview.hardware), HARDWARE_PER_TABLE):
            yield ""
            yield _table(overview, overview.hardware[start : start + HARDWARE_PER_TABLE])
    yield ""
    yield _text(footnote(result), "dim")
    if findings.next_steps:
        yield ""
        yield _hanging((Text("→", "bold"), _step(step)) for step in findings.next_steps)


def _step(step: str) -> Text:
    """A closing command gets lines of its own, which a shell joins when they are pasted."""
    found = re.fullmatch(r"([^`]*:) `(snnaudit [^`]*)`", one_line(step))
    if not found:
        return _text(step)
    lines = [found[1], ""]
    for part in re.findall(r"(?:--\S+ )?(?:'[^']*'|\"[^\"]*\"|\S)+", found[2]):
        if lines[-1] and len(lines[-1]) + len(part) > WIDTH - 5:
            lines[-1:] = [f"{lines[-1]} \\", " "]
        lines[-1] += f" {part}" if lines[-1] else part
    return Text("\n".join(lines))


def _table(overview: Overview, hardware: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column(_text(overview.title), overflow="fold")
    for name in hardware:
        # Figures keep their width, so that it is the labels that wrap.
        cells = (row.get(name) for rows in overview.sections.values() for row in rows.values())
        header = _text(f"  {name}")
        widest = max(text.cell_len for text in (header, *map(_entry, cells)))
        table.add_column(header, overflow="fold", width=min(widest, WIDEST_COLUMN))
    for heading, rows in overview.sections.items():
        shown = {label: row for label, row in rows.items() if row.keys() & hardware}
        if shown:
            table.add_row(_text(heading, "bold"))
        for label, row in shown.items():
            indented = Padding(_text(label), (0, 0, 0, 1))
            table.add_row(indented, *(_entry(row.get(name)) for name in hardware))
    return table


def _entry(entry: Entry | None) -> Text:
    if entry is None:
        return Text()
    colour = COLOURS[entry.outcome] if entry.outcome in ("fail", "inconclusive") else ""
    compact = entry.text.replace(" to ", ", " if "−" in entry.text else "–")
    return Text.assemble(_symbol(entry.outcome), " ", (compact, colour))


def _symbol(outcome: str | None) -> Text:
    return Text(SYMBOLS[outcome], f"bold {COLOURS.get(outcome, '')}") if outcome else Text(" ")


def _hanging(items: Iterable[tuple[Text, Text]]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for mark, text in items:
        grid.add_row(mark, text)
    return grid


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style)
