"""Tell a file's format by its content, and open it without running anything in it."""

import importlib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from snnaudit.checkpoints import inert
from snnaudit.errors import SnnauditError, install_command

_MAX_BYTES = 8 << 30
_MAX_EXPANSION = 20  # torch itself never compresses

Format = Literal["PyTorch", "safetensors", "NIR", "ONNX", "TorchScript", "torch.export"]


@dataclass(frozen=True)
class Container:
    format: Format
    contents: Any = None
    """What a PyTorch or safetensors file holds. The other formats have readers of their own."""


def open_container(path: Path) -> Container:
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except IsADirectoryError as error:
        raise SnnauditError(f"{path}: this is a folder. Name the model file in it.") from error
    except FileNotFoundError as error:
        raise SnnauditError(f"{path}: no such file. Check the path.") from error
    except OSError as error:
        raise SnnauditError(f"{path}: cannot read it ({error.strerror}).") from error
    try:
        return _open(path, head)
    except SnnauditError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> SnnauditError:
    cause = str(error).partition("\n")[0][:120].rstrip(".") or type(error).__name__
    return SnnauditError(f"{path}: truncated or damaged ({cause}). Copy or save it again.")


def optional_library(name: str, packages: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise SnnauditError(
            f"{path}: reading it needs {name}. Run: {install_command(*packages.split())}"
        ) from error


def _open(path: Path, head: bytes) -> Container:
    if path.stat().st_size > _MAX_BYTES:
        raise SnnauditError(f"{path}: over 8 GiB, the limit for a model. Save the weights alone.")
    # Eight bytes give the length of a JSON header, and may look like any other signature.
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        from safetensors.torch import load_file

        return Container("safetensors", load_file(path))
    if head.startswith(b"PK"):
        return _open_archive(path)
    if head.startswith(b"\x89HDF"):
        return Container("NIR")
    if head.startswith(b"\x80"):
        with path.open("rb") as file:
            return Container("PyTorch", inert.load_stream(file))
    if head.startswith(b"\x08"):
        return Container("ONNX")
    if head.startswith(b"version https://git-lfs"):
        raise SnnauditError(f"{path}: a Git LFS pointer, not the model. Run `git lfs pull`.")
    if not head:
        raise SnnauditError(f"{path}: the file is empty. Copy or save it again.")
    raise SnnauditError(
        f"{path}: not a model file. snnaudit reads PyTorch, safetensors, NIR and ONNX files; "
        "unpack a compressed one first."
    )


def _open_archive(path: Path) -> Container:
    with zipfile.ZipFile(path) as archive:
        names, expanded = archive.namelist(), sum(part.file_size for part in archive.infolist())
        if expanded > min(_MAX_BYTES, _MAX_EXPANSION * max(path.stat().st_size, 1 << 20)):
            raise SnnauditError(
                f"{path}: expands to {expanded >> 20:,} MiB, over 8 GiB or {_MAX_EXPANSION} times "
                "its size. Name the file as torch.save wrote it."
            )
        folder = names[0].partition("/")[0]
        if f"{folder}/constants.pkl" in names:
            return Container("TorchScript")
        if f"{folder}/archive_format" in names or "serialized_exported_program.json" in names:
            return Container("torch.export")
        if f"{folder}/data.pkl" not in names:
            raise SnnauditError(f"{path}: a zip archive that torch did not write. Unpack it first.")
        return Container("PyTorch", inert.load_zip(archive, folder))
