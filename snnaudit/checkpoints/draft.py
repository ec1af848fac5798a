"""A first card, with its open questions marked."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from snnaudit.checkpoints.answers import spelled
from snnaudit.schema.model import Setting
from snnaudit.text import printable

_HEADER = """\
# What snnaudit must know about this model, and its weights do not say.
# Answer each OPEN question: remove the # before the key, and replace the ? by your value.
# Do the same for an assumption that is wrong.

version = 1
"""
_OPTIONAL = {
    "": {
        "trained_on": 'the data sets that it was trained on, such as ["fairface"]',
        "expected_accuracy": "your own figure on the audited images, to catch a wrong load",
    },
    "input": {"shorter_side": "for Resize(shorter_side), then CenterCrop(size)"},
    "forward": {
        "output": "if it returns (spikes, membranes) and you classify by the membranes, 1",
        "readout": 'needed for membranes: their "sum", "mean", "last" or "max" over the steps',
    },
    "settings": {},
}
_CHOICES = {
    "resize": '"nearest", "bicubic", "lanczos" or "box"',
    "channels": '"bgr" or "gray"',
    "encoding": '"rate" or "latency"',
}


def draft_card(settings: Sequence[Setting]) -> str:
    lines = [_HEADER]
    for table, optional in _OPTIONAL.items():
        own = {s.name.rpartition(".")[2]: s for s in settings if s.name.rpartition(".")[0] == table}
        lines += [f"[{table}]"] if table else []
        if table == "settings":
            lines.append("# The architecture's options, or the arguments of the --source class.")
        for key, setting in own.items():
            lines += _entry(key, setting)
        for key in sorted(optional.keys() - own.keys()):
            lines += [*_comment(f"Optional: {optional[key]}"), f"# {key} = ?", ""]
    return "\n".join(lines).rstrip() + "\n"


def _entry(key: str, setting: Setting) -> Iterator[str]:
    name = key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else spelled(key)
    if setting.origin == "missing":
        yield from (*_comment(f"OPEN: {setting.detail}"), f"# {name} = ?")
    elif setting.value is None:
        yield from _comment(f"{name}, {setting.origin}: {setting.detail}")
    elif setting.origin == "assumed":
        others = f"; or {_CHOICES[key]}" if key in _CHOICES else ""
        yield from _comment(f"Assumed: {setting.detail}{others}")
        yield f"# {name} = {spelled(setting.value)}"
    else:
        yield from (*_comment(f"Read from {setting.detail}"), f"{name} = {spelled(setting.value)}")
    yield ""


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), 98, initial_indent="# ", subsequent_indent="# ")
