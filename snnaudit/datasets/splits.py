"""Seeded splits and samples that do not depend on the order of rows."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from snnaudit.datasets.batches import content_hashes
from snnaudit.datasets.dataset import Dataset
from snnaudit.errors import SnnauditError


def lots(keys: Iterable[str], salt: str) -> NDArray[np.float64]:
    """A number in [0, 1) for each key, which depends on that key and the salt alone."""
    texts = (f"{salt}/{key}".encode() for key in keys)
    digests = (hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return (np.frombuffer(b"".join(digests), "<u8") >> 11) / 2.0**53


def hold_out(dataset: Dataset, share: float, *, seed: int | str = 0) -> tuple[Dataset, Dataset]:
    """Return (the rest, about `share` of the images), the same however many files are added.

    Each identity and each set of identical files stays on one side. Splits with different seeds
    are independent.
    """
    held = lots(_families(dataset), f"split/{seed}") < share
    return dataset.take(~held), dataset.take(held)


def sample(dataset: Dataset, limit: int | None, *, seed: int = 0) -> Dataset:
    """Draw rows until `limit` of them have a file. Missing ones drawn on the way stay, counted."""
    if limit is not None and limit < 1:
        raise SnnauditError(f"--limit must be at least 1, not {limit}.")
    if limit is None or limit >= len(dataset):
        return dataset
    names = dataset.table["image"].tolist()
    drawn = []
    for row in np.argsort(lots(names, f"sample/{seed}")):
        drawn.append(row)
        limit -= dataset.store.holds(names[row])
        if not limit:
            return dataset.take(sorted(drawn)).described(sampled_from=len(dataset))
    return dataset


def _families(dataset: Dataset) -> list[str]:
    """Name each row by the least key that a chain of identities and identical files links it to."""
    parents: dict[str, str] = {}

    def root(node: str) -> str:
        while (parent := parents.get(node, node)) != node:
            parents[node] = parents.get(parent, parent)
            node = parents[node]
        return node

    names, identities = dataset.table["image"].tolist(), dataset.table["identity"].tolist()
    # Identities sort before files, so that a new picture of someone never moves them.
    files = [f"file/{h or name}" for h, name in zip(content_hashes(dataset), names, strict=True)]
    for file, identity in zip(files, identities, strict=True):
        if isinstance(identity, str):
            first, second = sorted((root(file), root(f"a/{identity}")))
            parents[second] = first
    return [root(file) for file in files]
