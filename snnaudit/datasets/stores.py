"""Where images' bytes come from. Archives are read in place, never unpacked."""

import os
import re
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from snnaudit.errors import SnnauditError

MAX_FILE_BYTES = 64 << 20
MAX_FILES = 2_000_000
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif"),
    *(".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm"),
)

Contents = Iterator[tuple[int, bytes | None]]
"""Each requested position once, in any order, with its bytes: None if the file is missing, and
empty if it cannot be read."""

_LITTER = re.compile(r"(^|/)(\.|__MACOSX/)")
_ESCAPES = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


class Store(ABC):
    @abstractmethod
    def read(self, names: Sequence[str]) -> Contents: ...

    @abstractmethod
    def holds(self, name: str) -> bool: ...


class Renamed(Store):
    """Another store's files, under names that do not depend on how a user arranged them."""

    def __init__(self, store: Store, locations: Mapping[str, str]) -> None:
        self._store, self._locations = store, locations

    def read(self, names: Sequence[str]) -> Contents:
        known = [at for at, name in enumerate(names) if name in self._locations]
        for at, content in self._store.read([self._locations[names[at]] for at in known]):
            yield known[at], content
        yield from ((at, None) for at, name in enumerate(names) if name not in self._locations)

    def holds(self, name: str) -> bool:
        return name in self._locations and self._store.holds(self._locations[name])


class Tree(Store):
    """A folder or an archive."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def _walk(self) -> Iterator[str]: ...

    @cached_property
    def files(self) -> Collection[str]:
        """Every file's path, sorted, without hidden files."""
        names: list[str] = []
        for name in self._walk():
            if len(names) == MAX_FILES:
                raise SnnauditError(f"{self.path}: over {MAX_FILES:,} files, the limit for a set.")
            names.append(name)
        return dict.fromkeys(sorted(name for name in names if not _LITTER.search(name)))

    @cached_property
    def images(self) -> list[str]:
        return [name for name in self.files if name.lower().endswith(IMAGE_SUFFIXES)]

    def holds(self, name: str) -> bool:
        return name in self.files

    def read_all(self, names: Sequence[str]) -> dict[str, bytes]:
        return {names[at]: content or b"" for at, content in self.read(names)}

    def _check_size(self, name: str, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise SnnauditError(
                f"{self.path / name}: over {MAX_FILE_BYTES >> 20} MiB, the limit for one file. "
                "Shrink it or remove it."
            )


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
                            pending.append((f"{prefix}{entry.name}/", above | {folder}))
            except OSError as error:
                raise SnnauditError(f"{folder}: cannot list it ({error.strerror}).") from error

    def holds(self, name: str) -> bool:
        return os.path.isfile(f"{self.path}/{name}" if name[:1] != "/" else name)  # noqa: PTH113

    def read(self, names: Sequence[str]) -> Contents:
        return enumerate(map(self._read_file, names))

    def _read_file(self, name: str) -> bytes | None:
        path = self.path / name
        try:
            if not path.is_file():
                return None
            self._check_size(name, path.stat().st_size)
            return path.read_bytes()
        except OSError:
            return b""


class Archive(Tree):
    def _member(self, stored: str) -> str:
        name = stored.replace("\\", "/").removeprefix("./")
        if _ESCAPES.search(name):
            raise SnnauditError(
                f"{self.path}: the path '{stored}' leads out of the archive, so it is refused. "
                "Get the archive from its publisher."
            )
        return name

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        # zipfile raises RuntimeError for a password or a compression that it lacks.
        except (
            *(OSError, EOFError, RuntimeError),
            *(zlib.error, zipfile.BadZipFile, tarfile.TarError),
        ) as error:
            raise SnnauditError(
                f"{self.path}: cannot read the archive ({str(error).splitlines()[0]}). "
                "Download it again, or unpack it and pass the folder."
            ) from error


class Zip(Archive):
    def _members(self, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
        members = {self._member(member.filename): member for member in archive.infolist()}
        return {name: member for name, member in members.items() if not name.endswith("/")}

    def _walk(self) -> Iterator[str]:
        with self._reading(), zipfile.ZipFile(self.path) as archive:
            yield from self._members(archive)

    def read(self, names: Sequence[str]) -> Contents:
        with self._reading(), zipfile.ZipFile(self.path) as archive:
            members = self._members(archive)
            for at, name in enumerate(names):
                yield at, self._read_member(archive, members[name]) if name in members else None

    def _read_member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
        self._check_size(member.filename, member.file_size)
        try:
            with archive.open(member) as file:
                return file.read(member.file_size)
        except (zipfile.BadZipFile, zlib.error):
            return b""


class Tar(Archive):
    def _walk(self) -> Iterator[str]:
        with self._reading(), tarfile.open(self.path) as archive:
            for member in archive:
                name = self._member(member.name)
                if member.isfile() or member.islnk():
                    yield name

    def read(self, names: Sequence[str]) -> Contents:
        """Read in the archive's order, since a compressed one cannot seek back cheaply."""
        wanted = defaultdict(list)
        for at, name in enumerate(names):
            wanted[name].append(at)
        with self._reading(), tarfile.open(self.path) as archive:
            while wanted and (member := archive.next()):
                name = self._member(member.name)
                if name in wanted and (member.isfile() or member.islnk()):
                    content = self._read_member(archive, member)
                    yield from ((at, content) for at in wanted.pop(name))
        yield from ((at, None) for positions in wanted.values() for at in positions)

    def _read_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
        try:
            file = archive.extractfile(member)
        except KeyError:  # a hard link to a file that the archive lacks
            return b""
        content = file.read(MAX_FILE_BYTES + 1) if file else b""
        self._check_size(member.name, len(content))
        return content


def open_tree(path: Path) -> Tree:
    if path.is_dir():
        return Folder(path)
    return Tar(path) if path.name.lower().endswith(TAR_SUFFIXES) else Zip(path)
