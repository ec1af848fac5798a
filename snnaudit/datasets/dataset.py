"""The one form that every layout is turned into."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from snnaudit.datasets.stores import Store
from snnaudit.schema.data import DatasetInfo


@dataclass(frozen=True)
class Dataset:
    info: DatasetInfo
    table: pd.DataFrame
    """A RangeIndex and nullable strings: `image`, `label`, `identity` (hashed), and one column
    for each key of `info.groups`."""
    store: Store
    classes: tuple[str, ...]
    """The values that `label` may take."""
    spare: "Dataset | None" = None
    """The set's images outside this part: its training part, where it has one."""

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: ArrayLike) -> "Dataset":
        """Keep the rows at these positions, or those where a mask is true."""
        return replace(self, table=self.table.iloc[rows].reset_index(drop=True))

    def described(self, **changes: Any) -> "Dataset":
        return replace(self, info=self.info.model_copy(update=changes))

    def noting(self, note: str) -> "Dataset":
        return self.described(notes=(*self.info.notes, note))
