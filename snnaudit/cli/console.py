"""Messages and progress bars, all on stderr."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console
from rich.text import Text

from snnaudit.progress import Progress
from snnaudit.text import printable


class _Stderr(Console):
    """A closed pipe or a full log loses messages, but not the work or its exit code."""

    def __init__(self) -> None:
        super().__init__(stderr=True)

    def print(self, *objects: Any, **options: Any) -> None:
        try:
            super().print(*objects, **options)
        except OSError:
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def print_error(message: str) -> None:
    _Stderr().print(Text.assemble(("Error: ", "bold red"), printable(message)), soft_wrap=True)


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._console = _Stderr()

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message)), soft_wrap=True)

    @contextmanager
    def task(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        if not self._console.is_terminal:
            self.say(f"{description}...")
            yield lambda done: None
            return
        bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
        )
        with bars:
            task = bars.add_task(printable(description), total=total)
            yield lambda done: bars.advance(task, done)
