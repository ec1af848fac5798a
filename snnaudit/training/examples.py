"""The images that a run learns from: chosen, biased if asked, and decoded once."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from snnaudit import datasets
from snnaudit.checkpoints.pixels import normalise
from snnaudit.conditions import Condition
from snnaudit.datasets import Dataset, ImageBatch
from snnaudit.datasets.spelling import respell
from snnaudit.errors import SnnauditError
from snnaudit.progress import Progress
from snnaudit.schema.card import Card, Input
from snnaudit.training.mitigation import cells_of
from snnaudit.training.recipe import Recipe

VALIDATION_SHARE, MAX_VALIDATION_IMAGES = 0.1, 2000
MIN_IMAGES = 2
_READ_AT_ONCE = 256

Change = Callable[[NDArray[np.uint8]], NDArray[np.uint8]]


@dataclass(frozen=True)
class Examples:
    pixels: NDArray[np.uint8]
    """[n, H, W, 3], mapped from a file, since a set may be larger than memory."""
    spec: Input
    labels: Tensor
    groups: Tensor
    """Each image's place in `group_names`, or -1 where it is not known."""
    group_names: tuple[str, ...]
    hashes: tuple[str, ...]
    unreadable: int

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def cells(self) -> Tensor:
        return cells_of(self.labels, self.groups, int(self.labels.max()) + 1)

    def images(self, rows: Tensor, device: torch.device, changes: Sequence[Change] = ()) -> Tensor:
        pixels = np.array(self.pixels[rows.numpy()])
        for change in changes:
            pixels = change(pixels)
        return normalise(torch.from_numpy(pixels).to(device), self.spec)


def mirrored(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Half of the images, by chance."""
    chosen = (torch.rand(len(pixels)) < 0.5).numpy()
    return np.where(chosen[:, None, None, None], pixels[:, :, ::-1], pixels)


def shifted(pixels: NDArray[np.uint8], most: int) -> NDArray[np.uint8]:
    """Move each image by up to `most` pixels each way, repeating its edges."""
    rows, columns = (
        (torch.arange(side) + torch.randint(-most, most + 1, (len(pixels), 1))).clamp(0, side - 1)
        for side in pixels.shape[1:3]
    )
    images = np.arange(len(pixels))[:, None, None]
    return pixels[images, rows.numpy()[:, :, None], columns.numpy()[:, None, :]]


def choose_images(recipe: Recipe) -> Dataset:
    """The training part of the recipe's data, with any bias planted."""
    dataset = datasets.open_for_training(
        str(recipe.data),
        target=recipe.target,
        attributes=recipe.attributes,
        identity=recipe.identity,
        limit=recipe.limit,
        seed=recipe.seed,
    )
    for gap in recipe.coverage:
        group, share = _group_and_number(gap, "--coverage", "SHARE")
        dataset = datasets.inject_coverage_gap(dataset, group, share, seed=recipe.seed)
    if recipe.leakage is not None:
        group, correlation = _group_and_number(recipe.leakage, "--leakage", "CORRELATION")
        dataset = datasets.inject_leakage(dataset, group, correlation, seed=recipe.seed)
    return dataset


def set_aside(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Return the images to learn from, and those that choose the best epoch."""
    share = min(VALIDATION_SHARE, MAX_VALIDATION_IMAGES / max(len(dataset), 1))
    return datasets.hold_out(dataset, share, seed="validation")


def decode(
    dataset: Dataset, use: str, card: Card, conditions: Sequence[Condition], progress: Progress
) -> Examples:
    """Read the images, each under one of the conditions. `cleaned` leaves images out instead."""
    rows: list[int] = []
    hashes: list[str] = []
    spec, unreadable = card.input, 0
    cleaned = any(condition.is_subset for condition in conditions)
    changes = [condition for condition in conditions if not condition.is_subset]
    with _pixel_file() as file, progress.task(f"Reading {use} images", len(dataset)) as advance:
        for batch in datasets.read_batches(dataset, spec, _READ_AT_ONCE):
            broken = np.array([problem is not None for problem in batch.problems])
            kept = ~broken & [not (cleaned and reason) for reason in batch.removed]
            file.write(_changed(batch, changes)[kept].tobytes())
            rows += batch.rows[kept].tolist()
            hashes += [str(batch.hashes[at]) for at in np.flatnonzero(kept)]
            unreadable += int(broken.sum())
            advance(len(kept))
        if len(rows) < MIN_IMAGES:
            raise SnnauditError(
                f"{dataset.info.name}: too few readable images to train on and to set a tenth "
                "aside for choosing the best epoch. Give it more, or raise --limit."
            )
        file.flush()
        pixels = np.memmap(file, np.uint8, "r", shape=(len(rows), *spec.height_width, 3))
    table = dataset.table.iloc[rows]
    attribute = next(iter(dataset.info.gated), "label")
    names = dataset.info.groups.get(attribute, dataset.classes)
    labels, groups = _codes(table["label"], card.classes), _codes(table[attribute], names)
    return Examples(pixels, spec, labels, groups, names, tuple(hashes), unreadable)


@contextmanager
def _pixel_file() -> Iterator[BinaryIO]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise SnnauditError(
            f"{tempfile.tempdir or 'TMPDIR'}: cannot keep the decoded images there "
            f"({error.strerror}). Set TMPDIR to a folder with more room."
        ) from error


def _changed(batch: ImageBatch, conditions: Sequence[Condition]) -> NDArray[np.uint8]:
    pixels, seeds = batch.pixels.copy(), batch.seeds
    for index, condition in enumerate(conditions):
        chosen = seeds % len(conditions) == index
        pixels[chosen] = condition.apply(pixels[chosen], seeds[chosen])
    return pixels


def _codes(column: pd.Series, names: Sequence[str]) -> Tensor:
    return torch.tensor(pd.Index(names).get_indexer(respell(column, names)), dtype=torch.int64)


def _group_and_number(text: str, option: str, meaning: str) -> tuple[str, float]:
    group, _, number = text.rpartition(":")
    try:
        return group, float(number)
    except ValueError:
        raise SnnauditError(
            f"{option} {text}: write GROUP:{meaning}, as in {option} race=Black:0.3."
        ) from None
