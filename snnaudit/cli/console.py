"""Messages and progress bars, all on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.text import Text

from snnaudit.progress import Progress
from snnaudit.text import printable


def print_error(message: str) -> None:
    Console(stderr=True).print(
        Text.assemble(("Error: ", "bold red"), printable(message)), soft_wrap=True
    )


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True)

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
