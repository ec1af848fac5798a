"""How library code reports progress without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Reports nothing. The CLI passes a subclass that draws on stderr."""

    def say(self, message: str) -> None:
        """Tell the user something that they should know before the work ends."""

    @contextmanager
    def task(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with the amount of work just done."""
        yield lambda done: None


SILENT = Progress()
