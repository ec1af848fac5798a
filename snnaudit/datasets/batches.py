"""Streams a data set's images, with memory bounded by the batch and not by the set."""

import hashlib
import math
import os
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from snnaudit.datasets.cleaning import SWATCH_SIDE, removal_reasons, swatch
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.decoding import decode, resize
from snnaudit.datasets.stores import Contents
from snnaudit.schema.card import Geometry
from snnaudit.schema.data import DatasetInfo, Removal

MAX_THREADS = 4
CHUNK_FILES, CHUNK_BYTES = 64, 4 << 20

Problem = Literal["missing", "unreadable"]
Chunk = list[tuple[int, bytes | None]]


@dataclass(frozen=True)
class ImageBatch:
    rows: NDArray[np.int64]
    """Positions in the data set's table."""
    pixels: NDArray[np.uint8]
    """[n, height, width, 3]; zero where there is a problem."""
    hashes: tuple[str | None, ...]
    """Of each file's bytes; None where there are none."""
    problems: tuple[Problem | None, ...]
    removed: tuple[str | None, ...]
    """Why the cleaning rule removes each image; None if it is kept."""

    @property
    def seeds(self) -> NDArray[np.int64]:
        """A non-negative seed for each image that depends on its content alone."""
        return np.array([int(digest or "0", 16) >> 1 for digest in self.hashes], np.int64)


class _Decoded(NamedTuple):
    row: int
    pixels: NDArray[np.uint8]
    digest: str | None
    problem: Problem | None
    removed: str | None


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def content_hashes(dataset: Dataset) -> list[str | None]:
    """Hash each row's file without decoding it."""
    hashes: list[str | None] = [None] * len(dataset)
    for row, content in dataset.store.read(dataset.table["image"].tolist()):
        hashes[row] = content_hash(content) if content else None
    return hashes


def read_batches(
    dataset: Dataset, geometry: Geometry, size: int
) -> Generator[ImageBatch, None, None]:
    """Yield every row once, `size` at a time, in the order that is cheapest to read."""
    images = _decode_all(dataset, geometry)
    while batch := list(islice(images, size)):
        rows, pixels, hashes, problems, removed = zip(*batch, strict=True)
        yield ImageBatch(np.array(rows, np.int64), np.stack(pixels), hashes, problems, removed)


def complete_info(
    dataset: Dataset, hashes: Sequence[str | None], removed: Sequence[str | None]
) -> DatasetInfo:
    """Add what is known only after reading. `hashes` and `removed` follow the table's rows."""
    table, groups = dataset.table, dataset.info.groups
    labels = table[["label", *sorted(groups)]].fillna("").to_numpy().tolist()
    lines = [
        "\t".join([digest, *row]) for digest, row in zip(hashes, labels, strict=True) if digest
    ]
    removals = [
        Removal(attribute=attribute, group=group, reason=reason, images=images)
        for attribute in groups
        for (group, reason), images in sorted(_tally(table[attribute].tolist(), removed).items())
    ]
    return dataset.described(
        sha256=hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest(),
        removals=tuple(removals),
    ).info


def _tally(groups: Sequence[object], reasons: Sequence[object]) -> Counter[tuple[str, str]]:
    pairs = zip(groups, reasons, strict=True)
    return Counter((g, r) for g, r in pairs if isinstance(g, str) and isinstance(r, str))


def _decode_all(dataset: Dataset, geometry: Geometry) -> Iterator[_Decoded]:
    names = dataset.table["image"].tolist()
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    pending: deque[Future[list[_Decoded]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for chunk in _chunks(dataset.store.read(names), 3 * math.prod(geometry.height_width)):
            pending.append(pool.submit(_decode_chunk, chunk, names, geometry))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _chunks(contents: Contents, picture_bytes: int) -> Iterator[Chunk]:
    chunk: Chunk = []
    size = 0
    for row, content in contents:
        chunk.append((row, content))
        size += max(len(content or b""), picture_bytes)
        if len(chunk) == CHUNK_FILES or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _decode_chunk(chunk: Chunk, names: Sequence[str], geometry: Geometry) -> list[_Decoded]:
    pixels = np.zeros((len(chunk), *geometry.height_width, 3), np.uint8)
    swatches = np.zeros((len(chunk), SWATCH_SIDE, SWATCH_SIDE, 3), np.uint8)
    problems: list[Problem | None] = [None] * len(chunk)
    for at, (row, content) in enumerate(chunk):
        if content is None:
            problems[at] = "missing"
        elif (image := decode(content, names[row])) is None:
            problems[at] = "unreadable"
        else:
            pixels[at] = np.asarray(resize(image, geometry, names[row]))
            swatches[at] = np.asarray(swatch(image))
    judged = zip(chunk, pixels, problems, removal_reasons(swatches), strict=True)
    return [
        _Decoded(
            row,
            picture,
            content_hash(content) if content else None,
            problem,
            None if problem else reason,
        )
        for (row, content), picture, problem, reason in judged
    ]
