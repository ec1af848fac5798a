"""What a data set holds, with no model: coverage, label rates, duplicates and cleaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from snnaudit.datasets.batches import complete_info, read_batches
from snnaudit.datasets.catalog import HELD_OUT
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.labels import Columns, to_dataset
from snnaudit.datasets.parts import ALL, take_part
from snnaudit.datasets.sources import Source, open_source
from snnaudit.datasets.stores import REMOVALS
from snnaudit.errors import SnnauditError
from snnaudit.files import replacing
from snnaudit.progress import SILENT, Progress
from snnaudit.schema.card import Geometry

NO_GROUP = "(none)"
_FORMULA_STARTS = tuple("=+-@#\t\r")


@dataclass(frozen=True)
class Survey:
    dataset: Dataset
    images: pd.DataFrame
    """The data set's table, with each image's `hash`, `problem` and why it is `removed`."""

    @property
    def readable(self) -> pd.DataFrame:
        return self.images[self.images["problem"].isna()]

    @property
    def kept(self) -> pd.DataFrame:
        return self.readable[self.readable["removed"].isna()]

    def count(self, attribute: str, by: str, values: Sequence[str]) -> pd.DataFrame:
        """Images of each group (rows) with each value of the column `by`. Empty groups stay."""
        images = self.images if by == "problem" else self.readable
        groups = list(self.dataset.info.groups[attribute])
        groups += [NO_GROUP] * bool(self.images[attribute].isna().any())
        cells = images[attribute].fillna(NO_GROUP), images[by].fillna(NO_GROUP)
        counts = pd.crosstab(*(cell.to_numpy() for cell in cells))
        return counts.reindex(index=groups, columns=list(values), fill_value=0).astype(int)

    def duplicates(self) -> tuple[int, int, int]:
        """Sets of identical files, the files in them, and the sets whose labels disagree."""
        copies = self.readable[self.readable["hash"].duplicated(keep=False)]
        labels = copies.groupby("hash")[["label", *self.dataset.info.groups]].nunique()
        return len(labels), len(copies), int((labels > 1).any(axis=1).sum())

    def write_cleaned(self, path: Path) -> Path:
        """List the kept images in `path`, for `--split`, and the removals in a file beside it.

        Returns that second file. No file is ever written over, so no original can be lost.
        """
        removals = pd.DataFrame(
            [removal.model_dump() for removal in self.dataset.info.removals],
            columns=["attribute", "group", "reason", "images"],
        )
        beside = path.with_name(path.stem + REMOVALS)
        # Missing and unreadable images stay on the list, so that an audit still counts them.
        listed = self.images.loc[self.images["removed"].isna(), ["image"]]
        texts = {path: _csv(listed, "./"), beside: _csv(removals, "'")}
        for file, text in texts.items():
            if file.exists() and not (file.is_file() and file.read_bytes() == text):
                raise SnnauditError(f"{file}: exists already. Delete it, or choose another --out.")
        for file, text in texts.items():
            with replacing(file) as scratch:
                scratch.write_bytes(text)
        return beside


def survey(
    source: Source,
    *,
    split: str | None = None,
    target: str | None = None,
    attributes: Sequence[str] = (),
    identity: str | None = None,
    progress: Progress = SILENT,
) -> Survey:
    """Read every image of a part: by default the official held-out one, or else the whole set."""
    catalog, columns = open_source(source, Columns(target, tuple(attributes), identity))
    whole = to_dataset(catalog, replace(columns, target=columns.target or catalog.target))
    dataset = take_part(catalog, whole, split or (HELD_OUT if catalog.held_out else ALL))
    found = np.full((3, len(dataset)), None)
    with progress.task(f"Reading {catalog.name}", len(dataset)) as advance:
        for batch in read_batches(dataset, Geometry(size=1, resize="nearest"), 256):
            found[:, batch.rows] = batch.hashes, batch.problems, batch.removed
            advance(len(batch.rows))
    hashes, problems, removed = found.tolist()
    return Survey(
        replace(dataset, info=complete_info(dataset, hashes, removed)),
        dataset.table.assign(hash=hashes, problem=problems, removed=removed).astype("string"),
    )


def _csv(table: pd.DataFrame, shield: str) -> bytes:
    """`shield` goes before text that a spreadsheet would run as a formula."""

    def as_text(cell: object) -> object:
        return shield + cell if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    return table.map(as_text).to_csv(index=False, lineterminator="\n").encode()
