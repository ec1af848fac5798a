"""The images that a model, or a chip's calibration, may learn from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from snnaudit.datasets.batches import content_hashes
from snnaudit.datasets.catalog import TRAIN
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.labels import Columns, to_dataset
from snnaudit.datasets.parts import take_part
from snnaudit.datasets.sources import Source, open_source
from snnaudit.datasets.spelling import key
from snnaudit.datasets.splits import sample
from snnaudit.errors import SnnauditError
from snnaudit.text import listed

CALIBRATION_IMAGES = 256


def open_for_training(
    source: Source,
    *,
    target: str | None = None,
    attributes: Sequence[str] = (),
    identity: str | None = None,
    limit: int | None = None,
    seed: int = 0,
) -> Dataset:
    """The labelled images of a set's training part. `seed` draws the sample, never the split."""
    catalog, columns = open_source(source, Columns(target, tuple(attributes), identity))
    if not (target := columns.target or catalog.target):
        raise SnnauditError(
            f"{catalog.name}: name the column to learn with --target. "
            f"It has {listed(catalog.table.columns.drop('image'), 20)}."
        )
    part = take_part(catalog, to_dataset(catalog, replace(columns, target=target)), TRAIN)
    # Mitigation works on the first attribute, and that must be the user's and not the set's.
    part = part.described(gated=tuple(dict.fromkeys([*map(key, attributes), *part.info.gated])))
    labelled = part.table["label"].notna().to_numpy()
    if part.table["label"].nunique() < 2:
        raise SnnauditError(
            f"{catalog.name}: the training part needs images of at least two classes of '{target}'."
        )
    if not labelled.all():
        part = part.noting(f"Training images left out for lack of a label: {(~labelled).sum():,}.")
    return sample(part.take(labelled), limit, seed=seed)


def calibration_images(audited: Sequence[Dataset], source: Source | None = None) -> Dataset | None:
    """A seeded sample that shares no file's content with `audited`, or None if there is none.

    It comes from `source`, which needs no labels, or else from what the audit leaves of a set.
    """
    pools = [dataset.spare for dataset in audited] if source is None else [_open_unlabelled(source)]
    if not any(pools):
        return None
    taken = {None, *(digest for dataset in audited for digest in content_hashes(dataset))}
    for pool in filter(None, pools):
        for size in (2 * CALIBRATION_IMAGES, None):  # all are hashed only if a draw falls short
            drawn = sample(pool, size)
            free = drawn.take(np.array([digest not in taken for digest in content_hashes(drawn)]))
            if len(free) >= CALIBRATION_IMAGES:
                break
        if len(free):
            return sample(free, CALIBRATION_IMAGES)
    if source is not None:
        raise SnnauditError(
            f"{source}: has no images besides the audited ones. Calibrate on other images, "
            "such as the model's training set."
        )
    return None


def _open_unlabelled(source: Source) -> Dataset:
    catalog, _ = open_source(source, Columns(), labelled=False)
    whole = to_dataset(catalog, Columns())
    return take_part(catalog, whole, TRAIN) if TRAIN in catalog.parts else whole
