"""One writer at a time for each output."""

import errno
import glob
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from snnaudit.errors import SnnauditError

ATTEMPTS = 100

_held: ContextVar[tuple[str, ...]] = ContextVar("held", default=())


@contextmanager
def locked(out: Path, lock: Path) -> Iterator[None]:
    """Refuse `out` to other processes and threads, through the file `lock`.

    The system frees the lock however its holder ends. Folders made only for it are removed.
    """
    if (name := os.path.realpath(lock)) in _held.get() or sys.platform == "win32":
        yield
        return
    with ExitStack() as release:
        try:
            for folder in reversed([*takewhile(lambda f: not f.exists(), lock.parents)]):
                release.callback(_remove, folder.rmdir)
            release.enter_context(_acquire(lock))
            release.callback(_remove, lock.unlink)
        except BlockingIOError:
            raise SnnauditError(
                f"{out}: another snnaudit is writing there. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            # A full disk must not keep the caller from removing an old report.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise SnnauditError(
                    f"{out}: cannot write there ({error.strerror}). Choose another --out."
                ) from error
        release.callback(_held.reset, _held.set((*_held.get(), name)))
        yield


def remove_scratch(path: Path) -> None:
    """Remove what `files.replacing` left of `path` in a killed process. Hold its lock."""
    for dots in (".", ".."):  # A writer that is handed a scratch file may make its own from it.
        for scratch in path.parent.glob(
            f"{dots}{glob.escape(path.name)}.{'[0-9a-f]' * 8}.*partial"
        ):
            scratch.unlink()


def _acquire(lock: Path) -> BinaryIO:
    while True:
        with ExitStack() as unless_held:
            file = unless_held.enter_context(_create(lock))
            _flock(file)
            # Its last holder may have removed it since it was opened.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                    unless_held.pop_all()
                    return file


def _create(lock: Path) -> BinaryIO:
    """A run that ends removes the empty folders that it made, even between two of these steps.

    A link that leads nowhere gives the same errors, so the attempts must end.
    """

    def attempt() -> BinaryIO:
        if not lock.parent.exists():
            lock.parent.mkdir(parents=True, exist_ok=True)
        return lock.open("ab")

    for _ in range(ATTEMPTS):
        with suppress(FileNotFoundError, FileExistsError):
            return attempt()
    return attempt()


def _flock(file: BinaryIO) -> None:
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:  # Some clusters' file systems have no locks, and must still be usable.
        pass


def _remove(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
