"""A data set as it lies on disk, before a target and a split are chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pandas as pd

from snnaudit.datasets.spelling import key
from snnaudit.datasets.stores import Store

TRAIN, HELD_OUT = "train", "held-out"
PART_NAMES = (HELD_OUT, "test", "val", TRAIN)
_SYNONYMS = {
    **dict.fromkeys(("held_out", "heldout", "hold-out", "holdout"), HELD_OUT),
    **dict.fromkeys(("validation", "valid"), "val"),
    "testing": "test",
    "training": TRAIN,
}


def part_name(text: str) -> str:
    return _SYNONYMS.get(key(text), key(text))


@dataclass(frozen=True)
class Catalog:
    name: str
    origin: str
    store: Store
    table: pd.DataFrame
    """Strings: `image`, which names a file of the store, and whatever is known of each image.
    A column `split` names its part."""
    is_known: bool = False
    """A published or built-in set, as against a user's own."""
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values that a column should have, where the layout says."""
    target: str | None = None
    """What a model learns from this set, unless told otherwise."""
    gated: tuple[str, ...] = ()
    identity: str | None = None
    official_part: str | None = None
    """The held-out part that the publisher names, even if this copy lacks it or the other."""
    synthetic: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, *, notes: tuple[str, ...] = (), **fields: Any) -> Self:
        """Give each image one row: a repeated row is no further evidence."""
        table = table.reset_index(drop=True)
        nameless = table.index[table["image"].isna()]
        table.loc[nameless, "image"] = [f"(row {row + 1} has no path)" for row in nameless]
        repeats = table["image"].duplicated(keep=False)
        if not repeats.any():
            return cls(table=table, notes=notes, **fields)
        for column in table.columns.drop("image"):
            values = table.loc[repeats, column].str.casefold().groupby(table["image"])
            disputed = values.nunique(dropna=False).loc[lambda count: count > 1].index
            table.loc[table["image"].isin(disputed), column] = None
        unique = table.drop_duplicates("image", ignore_index=True)
        note = (
            f"Rows of {fields['name']} that repeat an image were left out: "
            f"{len(table) - len(unique):,}. A label on which they disagree counts as missing."
        )
        return cls(table=unique, notes=(*notes, note), **fields)

    @cached_property
    def parts(self) -> list[str]:
        names = self.table["split"].dropna().unique() if "split" in self.table else ()
        return list(dict.fromkeys(map(part_name, names)))

    @property
    def held_out(self) -> str | None:
        """The part to audit: the publisher's, or the one that a user set beside `train`."""
        found = (name for name in PART_NAMES if name in self.parts and name != TRAIN)
        return self.official_part or (next(found, None) if TRAIN in self.parts else None)
