"""A data set as it lies on disk, before a target and a split are chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from snnaudit.datasets.stores import Store

TRAIN, HELD_OUT = "train", "held-out"


@dataclass(frozen=True)
class Catalog:
    name: str
    origin: str
    store: Store
    table: pd.DataFrame
    """Strings: `image`, which names a file of the store, and whatever is known of each image.
    A column `split` names its part."""
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The published values of each column of a known set. Empty for a user's own data."""
    target: str | None = None
    """What a model learns from this set, unless told otherwise."""
    gated: tuple[str, ...] = ()
    identity: str | None = None
    held_out: str | None = None
    """The name of the official held-out part, if there is one."""
    synthetic: bool = False
    notes: tuple[str, ...] = ()

    @property
    def is_known(self) -> bool:
        return bool(self.groups)
