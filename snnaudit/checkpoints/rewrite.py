"""A copy of a user's checkpoint with new weights in it, which their own code loads as before.

Only the tensors' bytes change. The pickle around them is copied, and nothing in it is run.
The hashes of the training images go where loaders do not look: into one more entry of the archive,
or into a safetensors file's metadata.
"""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints import inert, pickled, weights
from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.containers import open_container
from snnaudit.errors import SnnauditError
from snnaudit.schema.card import Card

HASHES = "snnaudit-training-hashes-v1"


def fine_tuning_hashes(path: Path, is_safetensors: bool) -> frozenset[str]:
    """The content hashes of the images on which `train` fine-tuned a user's model, if it did."""
    text = ""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if (name := f"{_folder(archive)}/{HASHES}") in archive.namelist():
                text = archive.read(name).decode("latin-1")
    elif is_safetensors:
        text = _metadata(path).get(HASHES, "")
    return frozenset(text.split())


class Original:
    """The file at `path`, and the place in it of each tensor of the `network` that it filled."""

    def __init__(self, path: Path, card: Card, network: nn.Module) -> None:
        self.path, self._storages = path, dict[str, Tensor]()
        container = open_container(path)
        self._is_archive = container.format == "PyTorch"
        if self._is_archive and not zipfile.is_zipfile(path):
            raise SnnauditError(
                f"{path}: its format is older than torch 1.6. Save it again with torch.save."
            )
        self._contents = self._unpickle() if self._is_archive else container.contents
        found = weights.find_weights(self._contents, Answers(str(path), card))
        saved = pickled.state_of(found) if pickled.is_module(found) else found
        self._places = {
            name: place
            for name, tensor in network.state_dict().items()
            if (place := _place_of(name, tensor, saved)) is not None
        }
        if lost := [name for name, _ in network.named_parameters() if name not in self._places]:
            raise SnnauditError(
                f"{path}: has no place for the new '{lost[0]}'. Save the model's state_dict() "
                "again, and fine-tune that file."
            )

    def write(self, state: Mapping[str, Tensor], hashes: frozenset[str], path: Path) -> None:
        for name, place in self._places.items():
            values = state[name].reshape(place.shape).to(place.dtype)
            if not torch.equal(place, values):
                place.copy_(values)
        seen = " ".join(sorted(hashes))
        if self._is_archive:
            self._write_archive(seen, path)
        else:
            from safetensors.torch import save_file

            save_file(self._contents, path, _metadata(self.path) | {HASHES: seen})

    def _unpickle(self) -> Any:
        with zipfile.ZipFile(self.path) as archive:
            folder = _folder(archive)

            def storage(key: str, dtype: torch.dtype, count: int) -> Tensor:
                name = f"{folder}/data/{key}"
                self._storages[name] = torch.empty(count, dtype=dtype)
                inert._fill(self._storages[name], io.BytesIO(archive.read(name)))
                return self._storages[name]

            return inert._Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")), storage).load()

    def _write_archive(self, seen: str, path: Path) -> None:
        with zipfile.ZipFile(self.path) as old, zipfile.ZipFile(path, "w") as new:
            entries = {name: old.read(name) for name in old.namelist()}
            for name, values in self._storages.items():
                entries[name] = values.view(torch.uint8).numpy().tobytes()
            for name, data in (entries | {f"{_folder(old)}/{HASHES}": seen.encode()}).items():
                new.writestr(zipfile.ZipInfo(name), data)


def _folder(archive: zipfile.ZipFile) -> str:
    return archive.namelist()[0].partition("/")[0]


def _metadata(path: Path) -> dict[str, str]:
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        return file.metadata() or {}


def _place_of(name: str, tensor: Tensor, saved: Mapping[Any, Any]) -> Tensor | None:
    """The saved tensor with these values, under this name and the shortest prefix."""

    def ending(key: object) -> str:
        return f".{key}".replace("._orig_mod.", ".").replace(".module.", ".")

    for key in sorted(saved, key=lambda key: len(ending(key))):
        place = saved[key]
        if not isinstance(place, Tensor) or not ending(key).endswith(ending(name)):
            continue
        if torch.equal(place.flatten().double(), tensor.flatten().double()):
            return place
    return None
