"""What `inspect` prints."""

from collections.abc import Sequence
from itertools import groupby

from rich.table import Table
from rich.text import Text

from snnaudit.checkpoints.answers import spelled
from snnaudit.cli.show import print_renderable
from snnaudit.report.wording import one_line
from snnaudit.schema.model import Inspection

_MAX_ROWS = 16
_ORIGIN_STYLES = {"assumed": "yellow", "missing": "bold red"}


def print_inspection(found: Inspection) -> None:
    accuracy = found.stored_accuracy
    facts = {
        "Format": found.format,
        "Framework": found.framework,
        "Architecture": found.architecture,
        "Parameters": found.parameters and f"{found.parameters:,}",
        "Stored accuracy": accuracy and f"{accuracy:.1%}",
        "Card": found.card,
    }
    _section(found.file, [(name, str(fact)) for name, fact in facts.items() if fact])
    layers = [(layer.name, " × ".join(map(str, layer.shape))) for layer in found.layers]
    _section(f"Layers ({len(layers)})", _shortened(layers))
    alike = groupby(found.neurons, lambda one: (one.kind or one.framework or "", one.constants))
    neurons = [(_listed([one.name for one in run]), *shared) for shared, run in alike]
    _section(f"Neurons ({len(found.neurons)})", _shortened(neurons))
    settings = [
        (s.name, "" if s.value is None else spelled(s.value), s.origin, s.detail)
        for s in found.settings
    ]
    _section("Settings", settings)
    if found.obstacle:
        print_renderable(Text(one_line(f"{found.file}: {found.obstacle}")))
    if found.next_step:
        step = Text.assemble(("Next: ", "bold"), one_line(found.next_step))
        print_renderable(step, soft_wrap=True)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"


def _shortened(rows: Sequence[tuple[str, ...]]) -> Sequence[tuple[str, ...]]:
    if len(rows) <= _MAX_ROWS:
        return rows
    return [*rows[: _MAX_ROWS - 3], (f"… {len(rows) - _MAX_ROWS + 1} more in --json",), *rows[-2:]]


def _section(title: str, rows: Sequence[tuple[str, ...]]) -> None:
    if not rows:
        return
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for _ in rows[0]:
        table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell), _ORIGIN_STYLES.get(cell, "")) for cell in row))
    print_renderable(Text(one_line(title), "bold"), soft_wrap=True)
    print_renderable(table)
    print_renderable("")
