"""The predictions table, with a row for each image and run, and its file."""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from snnaudit.datasets.parquet import read_categories, reading_parquet
from snnaudit.errors import SnnauditError
from snnaudit.files import refuse_newer, replacing
from snnaudit.limits import MAX_PREDICTIONS
from snnaudit.schema.data import COLUMNS

VERSION = 1
VERSION_KEY = b"snnaudit"


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Give a table every column, in order, with its text as categories."""
    for name in COLUMNS[:6]:
        if name not in table:
            raise SnnauditError(f"The predictions have no column '{name}'.")
    table = table.reindex(columns=[*COLUMNS, *(name for name in table if name not in COLUMNS)])
    columns = {
        name: column.eq(True).fillna(False).astype(bool) if name == "tied" else _text(column)
        for name, column in table.items()
    }
    return pd.DataFrame(columns).reset_index(drop=True)


def _text(column: pd.Series) -> pd.Series:
    column = column.astype("category")
    names = column.cat.categories
    if names.dtype != object and pd.api.types.is_string_dtype(names):
        return column
    return column.cat.rename_categories(names.astype(str))


def digest(table: pd.DataFrame) -> str:
    """Hash a tidy table's contents, whatever the order of its categories or its file's bytes."""
    hashed = hashlib.sha256()
    for name, column in table.items():
        codes, values = pd.factorize(column)
        hashed.update(json.dumps([name, values.tolist()]).encode())
        hashed.update(codes.astype("<i4").tobytes())
    return hashed.hexdigest()


def write_predictions(table: pd.DataFrame, path: Path) -> None:
    columns = pa.Table.from_pandas(tidy(table), preserve_index=False)
    # Plain strings: other programs then read text rather than categories.
    fields = [
        (name, pa.bool_() if name == "tied" else pa.string()) for name in columns.schema.names
    ]
    schema = pa.schema(fields, metadata={VERSION_KEY: str(VERSION)})
    with replacing(path) as scratch, pq.ParquetWriter(scratch, schema, compression="zstd") as file:
        for batch in columns.to_batches(max_chunksize=1 << 18):
            file.write_batch(batch.cast(schema))


def read_predictions(path: Path) -> pd.DataFrame:
    with reading_parquet(path, "run `snnaudit check` again"):
        version = (pq.read_schema(path).metadata or {}).get(VERSION_KEY)
        if version is None:
            raise SnnauditError(
                f"{path}: not written by snnaudit. Judge it with `snnaudit check --predictions`."
            )
        refuse_newer(path, "table", int(version), VERSION)
        table = read_categories(path, MAX_PREDICTIONS)
        if absent := [name for name in COLUMNS if name not in table.column_names]:
            raise ValueError(f"it has no column '{absent[0]}'")
        return tidy(table.to_pandas(ignore_metadata=True))
