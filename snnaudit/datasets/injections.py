"""Bias planted in training data, by leaving images out. No label is ever changed."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.spelling import key
from snnaudit.datasets.splits import lots
from snnaudit.errors import SnnauditError
from snnaudit.text import listed

CORRELATION_TOLERANCE = 0.02


def inject_coverage_gap(dataset: Dataset, group: str, share: float, *, seed: int = 0) -> Dataset:
    """Keep only `share` of a group, given as `Black` or `race=Black`."""
    if not 0 <= share <= 1:
        raise SnnauditError(f"A coverage gap keeps a share from 0 to 1, not {share:g}.")
    name, members = _members(dataset, group)
    rows = _shuffled(dataset, members, seed)
    kept = round(share * len(rows))
    return _without(dataset, rows[kept:]).noting(
        f"Planted coverage gap: {kept:,} of the {len(rows):,} images with {name} were kept."
    )


def inject_leakage(dataset: Dataset, group: str, correlation: float, *, seed: int = 0) -> Dataset:
    """Give being in `group` and having the last class this Pearson correlation.

    The images that speak against it, in the group and outside it, are thinned at the same rate.
    """
    if not -1 <= correlation <= 1:
        raise SnnauditError(f"Leakage is a correlation from -1 to 1, not {correlation:g}.")
    name, members = _members(dataset, group)
    label = dataset.classes[-1]
    positive = _equals(dataset.table["label"], label)
    if any(side.all() or not side.any() for side in (members, positive)):
        raise SnnauditError(
            f"{dataset.info.name}: leakage needs images with and without {name}, "
            f"and with and without the label {label}."
        )
    raising = correlation > np.corrcoef(members, positive)[0, 1]
    against = _shuffled(dataset, (members != positive) == raising, seed)
    reached = _correlations(members, positive, against)
    count = int(np.nanargmin(np.abs(reached - correlation)))
    if abs(reached[count] - correlation) > CORRELATION_TOLERANCE:
        raise SnnauditError(
            f"{dataset.info.name}: too few images to give {name} and {label} a correlation of "
            f"{correlation:g}; the nearest is {reached[count]:.2f}."
        )
    return _without(dataset, against[:count]).noting(
        f"Planted leakage: {count:,} images were left out, so that {name} and the label {label} "
        f"have a correlation of {reached[count]:.2f}."
    )


def _correlations(
    first: NDArray[np.bool_], second: NDArray[np.bool_], dropped: NDArray[np.intp]
) -> NDArray[np.float64]:
    """The correlation that is left after dropping none, one, two... of the rows `dropped`."""
    n, a, b, both = (
        flags.sum() - np.concatenate([[0.0], np.cumsum(flags[dropped])])
        for flags in (np.ones_like(first), first, second, first & second)
    )
    with np.errstate(invalid="ignore"):
        return (n * both - a * b) / np.sqrt(a * (n - a) * b * (n - b))


def _members(dataset: Dataset, group: str) -> tuple[str, NDArray[np.bool_]]:
    known = [(name, value) for name, values in dataset.info.groups.items() for value in values]
    wanted = "=".join(map(key, group.split("=", 1)))
    found = [
        (name, value) for name, value in known if wanted in (key(value), f"{name}={key(value)}")
    ]
    if len(found) != 1:
        choices = listed((f"{name}={value}" for name, value in found or known), 20)
        raise SnnauditError(f"{dataset.info.name}: '{group}' must be one of {choices}.")
    name, value = found[0]
    return f"{name}={value}", _equals(dataset.table[name], value)


def _equals(column: pd.Series, value: str) -> NDArray[np.bool_]:
    return (column == value).to_numpy(bool, na_value=False)


def _shuffled(dataset: Dataset, mask: NDArray[np.bool_], seed: int) -> NDArray[np.intp]:
    rows = np.flatnonzero(mask)
    return rows[np.argsort(lots(dataset.table["image"].iloc[rows], f"injection/{seed}"))]


def _without(dataset: Dataset, rows: NDArray[np.intp]) -> Dataset:
    return dataset.take(np.delete(np.arange(len(dataset)), rows))
