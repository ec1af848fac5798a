"""Zip and tar files, read in place and never unpacked."""

import posixpath
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from snnaudit.datasets.spelling import is_image, plain_path
from snnaudit.datasets.stores import MAX_FILE_BYTES, Contents, Folder, Tree, check_size
from snnaudit.errors import SnnauditError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_ESCAPES = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


class Archive(Tree):
    def _member(self, stored: str) -> str:
        name = plain_path(stored)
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
        check_size(self.path / member.filename, member.file_size)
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
                folder = posixpath.dirname(name) if member.issym() else ""
                self._member(posixpath.normpath(posixpath.join(folder, member.linkname)))
                if is_image(name):  # before a huge one is inflated to find the next
                    check_size(self.path / name, member.size)
                if not member.isdir():
                    yield name

    def read(self, names: Sequence[str]) -> Contents:
        """Read in the archive's order, since a compressed one cannot seek back cheaply."""
        wanted = defaultdict(list)
        for at, name in enumerate(names):
            wanted[name].append(at)
        with self._reading(), tarfile.open(self.path) as archive:
            while wanted and (member := archive.next()):
                name = self._member(member.name)
                if name in wanted:
                    content = self._read_member(archive, member)
                    yield from ((at, content) for at in wanted.pop(name))
        yield from ((at, None) for positions in wanted.values() for at in positions)

    def _read_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
        try:
            file = archive.extractfile(member)
        except KeyError:  # a link to a file that the archive lacks
            return b""
        content = file.read(MAX_FILE_BYTES + 1) if file else b""
        check_size(self.path / member.name, len(content))
        return content


class Bundle(Tree):
    """A folder of downloads, with each archive in it seen as a folder."""

    def __init__(self, folder: Folder, archives: Sequence[str]) -> None:
        super().__init__(folder.path)
        self._trees = {f"{name}/": open_tree(folder.path / name) for name in archives}
        self._trees[""] = folder

    def _walk(self) -> Iterator[str]:
        return (prefix + name for prefix, tree in self._trees.items() for name in tree.files)

    def read(self, names: Sequence[str]) -> Contents:
        wanted = defaultdict(list)
        for at, name in enumerate(names):
            wanted[next(filter(name.startswith, self._trees))].append(at)
        for prefix, positions in wanted.items():
            inner = [names[at].removeprefix(prefix) for at in positions]
            yield from ((positions[at], content) for at, content in self._trees[prefix].read(inner))


def open_tree(path: Path) -> Tree:
    if path.is_dir():
        return Folder(path)
    return Tar(path) if path.name.lower().endswith(TAR_SUFFIXES) else Zip(path)
