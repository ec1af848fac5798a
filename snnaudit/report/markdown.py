"""summary.md, in GitHub's flavour of Markdown."""

import re
from collections.abc import Iterable, Iterator

from snnaudit.report.overview import Entry, Overview, footnote, overviews
from snnaudit.report.wording import SYMBOLS, one_line
from snnaudit.schema.result import Result

MAX_BYTES = 500_000  # GitHub drops a step's summary of over 1 MiB.

_MARKUP = re.compile(
    r"""[\\`*\[\]<>|~&#$]
    | (?<![^\W_])_ | _(?![^\W_])     # an underscore inside a word is plain
    | :(?=//) | (?<=www)\.           # links
    | ^[-+]                          # lists""",
    re.VERBOSE | re.IGNORECASE,
)
# GitHub finds addresses, mentions and emoji even when escaped, but not across a word joiner.
# One also parts a leading number from the full stop that would make it a list.
_SHORTHAND = re.compile(r"@|:(?=[\w+-]+:)|^\d+(?=[.)](?!\S))")


def render_markdown(result: Result) -> str:
    markdown = "<!-- snnaudit report -->\n" + "\n\n".join(filter(None, _blocks(result)))
    if len(markdown.encode()) > MAX_BYTES:
        kept = markdown.encode()[:MAX_BYTES].rpartition(b"\n")[0].decode()
        markdown = f"{kept}\n\nThe rest is too long for a summary: see report.json."
    return markdown + "\n"


def _blocks(result: Result) -> Iterator[str]:
    findings = result.findings
    yield f"## {SYMBOLS[result.verdict]} {result.verdict.upper()}: {_escape(result.model.name)}"
    yield f"**{_escape(findings.headline)}**"
    yield "\n".join(
        f"- {SYMBOLS[reason.outcome]} {_escape(reason.text)}" for reason in findings.reasons
    )
    yield from (f"> {_escape(warning.text)}" for warning in findings.warnings)
    yield _section("What to do next", findings.next_steps)
    yield "### Figures"
    yield from map(_table, overviews(result))
    yield _escape(footnote(result))
    yield _section("Beyond the checks", [notice.text for notice in findings.observations])


def _section(title: str, sentences: Iterable[str]) -> str:
    items = "\n".join(f"- {_escape(sentence)}" for sentence in sentences)
    return items and f"### {title}\n\n{items}"


def _table(overview: Overview) -> str:
    lines = [
        [_escape(name) for name in (overview.title, *overview.hardware)],
        ["---"] * (len(overview.hardware) + 1),
    ]
    for heading, rows in overview.sections.items():
        lines.append([f"**{_escape(heading)}**", *("" for _ in overview.hardware)])
        for label, row in rows.items():
            lines.append([_escape(label), *(_entry(row.get(name)) for name in overview.hardware)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _entry(entry: Entry | None) -> str:
    if entry is None:
        return ""
    text = f"{SYMBOLS[entry.outcome]} {entry.text}" if entry.outcome else entry.text
    return f"**{text}**" if entry.outcome in ("fail", "inconclusive") else text


def _escape(text: str) -> str:
    return _SHORTHAND.sub("\\g<0>\u2060", _MARKUP.sub(r"\\\g<0>", one_line(text).strip()))
