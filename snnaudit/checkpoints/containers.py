"""Tell a file's format by its content, and open it without running anything in it."""

import importlib
import zipfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from snnaudit.checkpoints.inert import Budget
from snnaudit.checkpoints.storages import folder_of, load_stream, load_zip, read_entry
from snnaudit.errors import SnnauditError, install_command
from snnaudit.files import blaming
from snnaudit.limits import (
    FREE_TORCH_EXPANSION,
    MAX_MODEL_BYTES,
    OverLimit,
    check_model_expansion,
    in_units,
)

HASHES = "snnaudit-training-hashes-v1"
"""The archive entry, or the metadata key, under which `train` marks a user's model."""

reading_model = partial(
    blaming,
    damaged="truncated or damaged ({}). Copy or save it again.",
    too_large="{}, the limit for a model. Unless it is damaged, save the state_dict() alone.",
)

Format = Literal["PyTorch", "safetensors", "NIR", "ONNX", "TorchScript", "torch.export"]


@dataclass(frozen=True)
class Container:
    format: Format
    contents: Any = None
    """What a PyTorch or safetensors file holds. The other formats have readers of their own."""
    storages: dict[str, Tensor] = field(default_factory=dict)
    """In a PyTorch archive, the memory behind the tensors, by the name of its entry."""
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def training_hashes(self) -> frozenset[str]:
        """Of the images on which `train` fine-tuned a user's model, if it did."""
        return frozenset(self.metadata.get(HASHES, "").split())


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
    with reading_model(path):
        return _open(path, head)


def optional_library(name: str, packages: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise SnnauditError(
            f"{path}: reading it needs {name}. Run: {install_command(*packages.split())}"
        ) from error


def _open(path: Path, head: bytes) -> Container:
    size = path.stat().st_size
    if size > MAX_MODEL_BYTES:
        raise OverLimit(f"is over {in_units(MAX_MODEL_BYTES)}")
    # Eight bytes give the length of a JSON header, and may look like any other signature.
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        from safetensors import safe_open

        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return Container("safetensors", tensors, metadata=file.metadata() or {})
    if head.startswith(b"PK"):
        return _open_archive(path, size)
    if head.startswith(b"\x89HDF"):
        return Container("NIR")
    if head.startswith(b"\x80"):
        return Container("PyTorch", load_stream(path.read_bytes(), Budget(size)))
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


def _open_archive(path: Path, size: int) -> Container:
    with zipfile.ZipFile(path) as archive:
        entries, names = archive.infolist(), archive.namelist()
        folder = folder_of(archive) if names else ""
        # Torch reads no other compression, and zipfile cannot bound what the others inflate to.
        is_plain = {e.compress_type for e in entries} <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
        exported = {f"{folder}/archive_format", "serialized_exported_program.json"} & {*names}
        if not (is_plain and (exported or f"{folder}/data.pkl" in names)):
            raise SnnauditError(f"{path}: a zip archive that torch did not write. Unpack it first.")
        check_model_expansion(size, sum(entry.file_size for entry in entries), FREE_TORCH_EXPANSION)
        if f"{folder}/constants.pkl" in names:
            return Container("TorchScript")
        if exported:
            return Container("torch.export")
        mark = f"{folder}/{HASHES}"
        metadata = {HASHES: read_entry(archive, mark).decode()} if mark in names else {}
        return Container("PyTorch", *load_zip(archive, Budget(size)), metadata)
