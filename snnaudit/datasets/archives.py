"""Zip and tar files, read in place and never unpacked."""

import posixpath
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED

from snnaudit.datasets.spelling import is_image, plain_path
from snnaudit.datasets.stores import Contents, Folder, Tree, check_size
from snnaudit.errors import SnnauditError
from snnaudit.files import blaming
from snnaudit.limits import (
    MAX_FILE_BYTES,
    MAX_TAR_HEADER_BYTES,
    OverLimit,
    check_expansion,
    in_units,
)

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_ZIP_ENTRY = b"PK\x01\x02"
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

    def _reading(self) -> AbstractContextManager[None]:
        advice = "unpack it and pass the folder."
        return blaming(
            self.path,
            damaged=f"cannot read the archive ({{}}). Download it again, or {advice}",
            too_large=f"{{}}, the limit for an archive. If you trust it, {advice}",
        )


class Zip(Archive):
    def _members(self, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
        return {self._member(member.filename): member for member in archive.infolist()}

    def _walk(self) -> Iterator[str]:
        with self._reading(), zipfile.ZipFile(self.path) as archive:
            members = self._members(archive)
            check_expansion(self.path.stat().st_size, sum(m.file_size for m in members.values()))
            # zipfile cannot bound what the others inflate to.
            if {m.compress_type for m in members.values()} - {ZIP_STORED, ZIP_DEFLATED}:
                raise zipfile.BadZipFile("its compression is not the usual Deflate")
            # One wrong length in the index makes zipfile take the entries after it for text.
            if any(_ZIP_ENTRY in m.orig_filename.encode() + m.comment for m in members.values()):
                raise zipfile.BadZipFile("its index of files is damaged")
            yield from members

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


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for each header, before it reads a long name or attributes whole."""
        if self.size < 0 or (
            self.type not in tarfile.REGULAR_TYPES and self.size > MAX_TAR_HEADER_BYTES
        ):
            raise OverLimit(f"has a header of over {in_units(MAX_TAR_HEADER_BYTES)}")
        return super()._proc_member(archive)  # type: ignore[misc]


class Tar(Archive):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._latest: dict[str, int] = {}
        """Where each name's last header lies, since `tar --update` appends a newer file."""

    def _walk(self) -> Iterator[str]:
        with self._reading(), tarfile.open(self.path, tarinfo=_Header) as archive:
            size = self.path.stat().st_size
            for member in archive:
                name = self._member(member.name)
                folder = posixpath.dirname(name) if member.issym() else ""
                self._member(posixpath.normpath(posixpath.join(folder, member.linkname)))
                if member.size < 0:
                    raise tarfile.ReadError(f"'{name}' has a negative size")
                # Both before a huge file is inflated to find the next.
                if is_image(name):
                    check_size(self.path / name, member.size)
                check_expansion(size, archive.offset)
                self._latest[name] = member.offset
                yield f"{name}/" if member.isdir() else name
            _check_end(archive, size)

    def read(self, names: Sequence[str]) -> Contents:
        """Read in the archive's order, since a compressed one cannot seek back cheaply."""
        wanted = defaultdict(list)
        for at, name in enumerate(names):
            wanted[name].append(at)
        with self._reading(), tarfile.open(self.path, tarinfo=_Header) as archive:
            # Unlike `next`, iterating goes on after a link has made tarfile read to the end.
            members = iter(archive)
            while wanted and (member := next(members, None)):
                name = self._member(member.name)
                if name in wanted and member.offset == self._latest.get(name, member.offset):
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


def _check_end(archive: tarfile.TarFile, size: int) -> None:
    """tarfile takes a damaged or missing header for the end, and stops short of gzip's checksum."""
    file: Any = archive.fileobj
    is_whole = file.tell() == archive.offset + tarfile.BLOCKSIZE
    while is_whole and (padding := file.read(1 << 20)):
        check_expansion(size, file.tell())
        is_whole = not padding.strip(b"\0")
    if not is_whole:
        raise tarfile.ReadError("it is cut short, or a file's header in it is damaged")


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
