"""The checkpoints that `train` writes: plain containers and tensors, with the card inside.

{"format": "snnaudit", "version": 1, "card": {...}, "training": {...},
 "state_dict": {...}, "training_hashes": uint8 [images, 8]}
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from snnaudit import zoo
from snnaudit.checkpoints.weights import check_size
from snnaudit.errors import SnnauditError
from snnaudit.files import refuse_newer, replacing, validate
from snnaudit.schema.card import Card
from snnaudit.schema.model import Epoch
from snnaudit.schema.record import Record

FORMAT, VERSION = "snnaudit", 1
HASH_BYTES = 8


class Training(Record):
    """How the weights came about."""

    baseline: str
    command: str
    """It names the data set, never its path."""
    history: tuple[Epoch, ...]
    best_epoch: int
    """The epoch whose weights were kept."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Native:
    card: Card
    training: Training
    state: dict[str, Tensor]
    training_hashes: frozenset[str]
    """The content hashes of the images that trained the model or chose its epoch."""

    def build(self, card: Card | None = None) -> zoo.Model:
        """The trained model, as its own card or an amended one describes it."""
        card = card or self.card
        return zoo.restore(card.architecture, card.settings, zoo.task_of(card), self.state)


def is_native(contents: object) -> bool:
    label = contents.get("format") if isinstance(contents, Mapping) else None
    return isinstance(label, str) and label == FORMAT


def read(contents: Mapping[str, Any], path: Path) -> Native:
    """Check what was unpickled from `path`."""
    version, state = contents.get("version"), contents.get("state_dict")
    refuse_newer(path, "checkpoint", version, VERSION)
    hashes = contents.get("training_hashes")
    if not (
        type(version) is int
        and isinstance(state, Mapping)
        and all(isinstance(tensor, Tensor) for tensor in state.values())
        and isinstance(hashes, Tensor)
        and (hashes.dtype, hashes.shape[1:]) == (torch.uint8, (HASH_BYTES,))
    ):
        raise SnnauditError(f"{path}: this snnaudit checkpoint is damaged. Restore it from a copy.")
    check_size(state)
    return Native(
        card=validate(Card, contents.get("card", {}), f"{path}: its card"),
        training=validate(Training, contents.get("training", {}), f"{path}: its training record"),
        state=dict(state),
        training_hashes=frozenset(hashes.numpy().tobytes().hex(" ", HASH_BYTES).split()),
    )


def write(native: Native, path: Path) -> None:
    hashes = bytes.fromhex("".join(sorted(native.training_hashes)))
    contents = {
        "format": FORMAT,
        "version": VERSION,
        "card": native.card.model_dump(mode="json", exclude_defaults=True)
        | {"version": native.card.version},
        "training": native.training.model_dump(mode="json"),
        "state_dict": {key: tensor.cpu().contiguous() for key, tensor in native.state.items()},
        "training_hashes": torch.tensor(list(hashes), dtype=torch.uint8).reshape(-1, HASH_BYTES),
    }
    save_atomically(contents, path)


def save_atomically(contents: Mapping[str, Any], path: Path) -> None:
    # Given a path, torch would write its name into the archive, and hide a full disk's error.
    torch.save(contents, buffer := io.BytesIO())
    with replacing(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())
