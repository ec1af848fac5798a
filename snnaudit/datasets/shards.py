"""Parquet files that hold their images, as Hugging Face publishes data sets."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from snnaudit.datasets.parquet import read_categories, reading_parquet, to_frame
from snnaudit.datasets.stores import Contents, Store, check_size
from snnaudit.datasets.tables import tidy
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_FILES


class Shards(Store):
    def __init__(self, places: dict[str, tuple[Path, int]]) -> None:
        self._places = places

    def holds(self, name: str) -> bool:
        return name in self._places

    def read(self, names: Sequence[str]) -> Contents:
        wanted: dict[Path, dict[int, int]] = defaultdict(dict)
        for at, name in enumerate(names):
            path, row = self._places[name]
            wanted[path][row] = at
        for path, positions in wanted.items():
            for row, content in _images(path, positions):
                check_size(f"{path}, row {row + 1}", len(content or b""))
                yield positions[row], content


def holds_images(path: Path) -> bool:
    with reading_parquet(path):
        return _image_column(pq.read_schema(path)) is not None


def read_shards(paths: Sequence[Path]) -> tuple[pd.DataFrame, Shards]:
    """The labels, with `split` taken from names such as test-00000-of-00001 or test/0000."""
    places: dict[str, tuple[Path, int]] = {}
    tables, counts = [], Counter[str]()
    for path in paths:
        table = _labels(path)
        part = path.parent.name if path.stem.isdigit() else path.stem.partition("-")[0]
        names = [f"{part}/row-{counts[part] + row + 1}.jpg" for row in range(len(table))]
        counts[part] += len(table)
        if counts.total() > MAX_FILES:
            raise SnnauditError(f"{path.parent}: over {MAX_FILES:,} images, the limit for a set.")
        places.update((name, (path, row)) for row, name in enumerate(names))
        tables.append(table.assign(image=names, split=table.get("split", part)))
    return pd.concat(tables, ignore_index=True).astype("string"), Shards(places)


def _image_column(schema: pa.Schema) -> str | None:
    fields = [(field.name, part) for field in schema for part in field.flatten()]
    binary = (pa.binary(), pa.large_binary())
    return next(
        (n for n, part in fields if part.name == f"{n}.bytes" and part.type in binary), None
    )


def _labels(path: Path) -> pd.DataFrame:
    with reading_parquet(path):
        columns = read_categories(path, MAX_FILES)
        table = to_frame(columns)
        described = json.loads((pq.read_schema(path).metadata or {}).get(b"huggingface", "{}"))
        for name, feature in described.get("info", {}).get("features", {}).items():
            if name in table and "names" in feature and pa.types.is_integer(columns[name].type):
                table[name] = table[name].map(dict(enumerate(feature["names"])))
        return tidy(table, path).reindex(range(columns.num_rows))


def _images(path: Path, rows: dict[int, int]) -> Iterator[tuple[int, bytes | None]]:
    with reading_parquet(path), pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        column, end = f"{_image_column(file.schema_arrow)}.bytes", 0
        for group in range(file.num_row_groups):
            start, end = end, end + file.metadata.row_group(group).num_rows
            if rows.keys().isdisjoint(range(start, end)):
                continue
            batches = file.iter_batches(16, row_groups=[group], columns=[column])
            images = (image for batch in batches for image in batch[0].to_pylist())
            for row, image in zip(range(start, end), images, strict=True):
                if row in rows:
                    yield row, image and image["bytes"]
