"""Where images' bytes come from."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from snnaudit.datasets.spelling import is_image
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_FILE_BYTES, MAX_FILES, in_units

Contents = Iterator[tuple[int, bytes | None]]
"""Each requested position once, in any order, with its bytes: None if the file is missing, and
empty if it cannot be read."""

REMOVALS = "-removals.csv"
"""Ends the name of the file that `data clean` writes beside its list."""

_OUR_TABLES = {
    REMOVALS: (".csv", REMOVALS),
    "predictions.parquet": ("checks.csv", "groups.csv"),
    "sweep.json": ("sweep.csv",),
}
"""A file's ending, and the tables that snnaudit writes beside such a file."""

_LITTER = re.compile(r"(^|/)(\.|__MACOSX/|predictions\.parquet$)")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def check_size(source: object, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise SnnauditError(
            f"{source}: over {in_units(MAX_FILE_BYTES)}, the limit for one file. "
            "Shrink it or remove it."
        )


class Store(ABC):
    @abstractmethod
    def read(self, names: Sequence[str]) -> Contents: ...

    @abstractmethod
    def holds(self, name: str) -> bool: ...


class Renamed(Store):
    """Another store's files, under names that do not depend on how a user arranged them."""

    def __init__(self, store: Store, locations: Mapping[str, str]) -> None:
        self._store, self.locations = store, locations

    def read(self, names: Sequence[str]) -> Contents:
        known = [at for at, name in enumerate(names) if name in self.locations]
        for at, content in self._store.read([self.locations[names[at]] for at in known]):
            yield known[at], content
        yield from ((at, None) for at, name in enumerate(names) if name not in self.locations)

    def holds(self, name: str) -> bool:
        return name in self.locations and self._store.holds(self.locations[name])


class Tree(Store):
    """A folder or an archive."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = re.sub(r"(?i)\.(zip|tar|tar\.gz|tgz)$", "", path.resolve().name)

    @abstractmethod
    def _walk(self) -> Iterator[str]:
        """Every entry's path. A folder's ends in a slash."""

    @cached_property
    def files(self) -> Collection[str]:
        """Every file's path, sorted, without hidden files and the tables that snnaudit wrote."""
        entries = list(islice(self._walk(), MAX_FILES + 1))
        if len(entries) > MAX_FILES:
            raise SnnauditError(
                f"{self.path}: over {MAX_FILES:,} files and folders, the limit for a set."
            )
        names = [name for name in entries if not name.endswith("/")]
        ours = {
            name.removesuffix(mark) + end
            for mark, ends in _OUR_TABLES.items()
            for name in names
            if name.endswith(mark)
            for end in ends
        }
        return dict.fromkeys(sorted(n for n in names if n not in ours and not _LITTER.search(n)))

    @cached_property
    def images(self) -> list[str]:
        names = [name for name in self.files if is_image(name)]
        if garbled := next(filter(_NOT_UTF8.search, names), None):
            raise SnnauditError(f"{self.path / garbled}: its name is not UTF-8. Rename it.")
        return names

    def holds(self, name: str) -> bool:
        return name in self.files

    def read_all(self, names: Sequence[str]) -> dict[str, bytes]:
        return {names[at]: content or b"" for at, content in self.read(names)}


class Folder(Tree):
    def _walk(self) -> Iterator[str]:
        pending = [("", frozenset[Path]())]
        while pending:
            prefix, above = pending.pop()
            folder = (self.path / prefix).resolve()
            if folder in above:  # a link back to a folder that contains it
                continue
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if not entry.is_dir():
                            yield prefix + entry.name
                        elif not entry.name.startswith("."):
                            yield f"{prefix}{entry.name}/"
                            pending.append((f"{prefix}{entry.name}/", above | {folder}))
            except OSError as error:
                raise SnnauditError(f"{folder}: cannot list it ({error.strerror}).") from error

    def holds(self, name: str) -> bool:
        return os.path.isfile(self.path / name)  # noqa: PTH113 (never raises, unlike is_file)

    def read(self, names: Sequence[str]) -> Contents:
        return enumerate(map(self._read_file, names))

    def _read_file(self, name: str) -> bytes | None:
        path = self.path / name
        try:
            if not path.is_file():
                return None
            check_size(path, path.stat().st_size)
            return path.read_bytes()
        except OSError:
            return b""
