"""Reports go to stdout, and to the job's summary where GitHub Actions offers one."""

import io
import os
import sys
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text

from snnaudit.cli.console import TerminalProgress
from snnaudit.report.markdown import render_markdown
from snnaudit.report.terminal import render_terminal, verdict_badge
from snnaudit.report.wording import one_line
from snnaudit.schema.result import Result


def print_report(result: Result, out: Path | None) -> None:
    """Print the verdict, and where its files are if they were written to `out`."""
    _append_job_summary(result)
    print_renderable(render_terminal(result))
    if out is not None:
        page = one_line(str(out / "report.html"))
        closing = Text.assemble("\n", verdict_badge(result), f" Full report: {page}")
        print_renderable(closing, soft_wrap=True)


def print_renderable(renderable: RenderableType, *, soft_wrap: bool = False) -> None:
    """Neither a narrow encoding nor a closed pipe may change the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    console = _Stdout()
    if not soft_wrap:
        lines = console.render_lines(renderable, pad=False)
        renderable = Segments(part for line in lines for part in _unpadded(line))
    console.print(renderable, soft_wrap=soft_wrap)


def _unpadded(line: list[Segment]) -> list[Segment]:
    """rich fills a table's cells with spaces, which a log would keep."""
    width = cell_len("".join(part.text for part in line).rstrip())
    return [*Segment.adjust_line_length(line, width), Segment.line()]


class _Stdout(Console):
    def on_broken_pipe(self) -> None:
        # rich would exit with 1, which means that the model failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _append_job_summary(result: Result) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as summary:
                summary.write(f"\n{render_markdown(result)}")
        except OSError as error:
            TerminalProgress().say(f"{path}: cannot add to the job's summary ({error.strerror}).")
