"""A copy of a user's checkpoint with new weights in it, which their own code loads as before.

Only the tensors' bytes change. The pickle around them is copied, and nothing in it is run.
The hashes of the training images go where loaders do not look: into one more entry of the archive,
or into a safetensors file's metadata.
"""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from snnaudit.checkpoints import pickled
from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.containers import HASHES, open_container
from snnaudit.checkpoints.entries import find_weights
from snnaudit.checkpoints.storages import folder_of, read_entry
from snnaudit.errors import SnnauditError
from snnaudit.schema.card import Card


class Original:
    """The file at `path`, and the place in it of each tensor of the `network` that it filled."""

    def __init__(self, path: Path, card: Card, network: nn.Module) -> None:
        self.path, self._container = path, open_container(path)
        if self._container.format == "PyTorch" and not self._container.storages:
            raise SnnauditError(
                f"{path}: its format is older than torch 1.6. Save it again with torch.save."
            )
        found = find_weights(self._container.contents, Answers(str(path), card))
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
        if self._container.storages:
            self._write_archive(seen, path)
        else:
            from safetensors.torch import save

            metadata = self._container.metadata | {HASHES: seen}
            path.write_bytes(save(self._container.contents, metadata))

    def _write_archive(self, seen: str, path: Path) -> None:
        with zipfile.ZipFile(self.path) as old, zipfile.ZipFile(path, "w") as new:
            entries = {name: read_entry(old, name) for name in old.namelist()}
            for name, values in self._container.storages.items():
                entries[name] = values.view(torch.uint8).numpy().tobytes()
            for name, data in (entries | {f"{folder_of(old)}/{HASHES}": seen.encode()}).items():
                new.writestr(zipfile.ZipInfo(name), data)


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
