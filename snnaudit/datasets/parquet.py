"""Reads a parquet file's plain columns, once it is known that they will fit."""

from contextlib import AbstractContextManager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from snnaudit.errors import SnnauditError
from snnaudit.files import blaming
from snnaudit.limits import MAX_COLUMNS, MAX_PARQUET_BYTES, OverLimit, in_units

_CELL_BYTES = 8


def reading_parquet(
    path: Path, advice: str = "save or download it again"
) -> AbstractContextManager[None]:
    if not path.exists():
        raise SnnauditError(f"{path}: no such file. Check the path, or {advice}.")
    return blaming(
        path,
        damaged=f"cannot read it as parquet ({{}}). If it is damaged, {advice}.",
        too_large="{}, the limit for a table. Shorten it.",
    )


def read_categories(path: Path, most_rows: int) -> pa.Table:
    """The columns that hold one value in a cell, with each repeated text held once."""
    metadata = pq.read_metadata(path)
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    rows = sum(abs(group.num_rows) for group in groups)
    if rows > most_rows:
        raise OverLimit(f"has over {most_rows:,} rows")
    if metadata.num_columns > MAX_COLUMNS:
        raise OverLimit(f"has over {MAX_COLUMNS:,} columns")
    names = [field.name for field in metadata.schema.to_arrow_schema() if _is_plain(field)]
    # Not by each column's own metadata, since Arrow aborts the process where that is damaged.
    unpacked = sum(abs(group.total_byte_size) for group in groups)
    if len(names) < metadata.num_columns:  # Images fill the file, and are read a few at a time.
        unpacked -= path.stat().st_size
    _check_size(unpacked + _CELL_BYTES * rows * len(names))
    try:
        table = _read(path, names, names)
    except OSError as error:
        if "Not yet implemented" not in str(error):
            raise
        table = _read(path, names, [])  # Arrow cannot read delta encodings into a dictionary.
    table.validate(full=True)
    if table.num_rows != metadata.num_rows:
        raise ValueError("it does not hold as many rows as it declares")
    return table


def to_frame(table: pa.Table) -> pd.DataFrame:
    """For a caller that will spell out every text."""
    texts = [
        pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py()
        for column in table.columns
        for chunk in column.chunks
        if pa.types.is_dictionary(chunk.type) and not pa.types.is_primitive(chunk.type.value_type)
    ]
    _check_size(sum(texts) + _CELL_BYTES * table.num_rows * table.num_columns)
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return frame.drop(columns="__index_level_0__", errors="ignore")


def _read(path: Path, names: list[str], categories: list[str]) -> pa.Table:
    with pq.ParquetFile(path, read_dictionary=categories, page_checksum_verification=True) as file:
        return file.read(names)


def _is_plain(field: pa.Field) -> bool:
    return not (pa.types.is_nested(field.type) or pa.types.is_fixed_size_binary(field.type))


def _check_size(size: int) -> None:
    if size > MAX_PARQUET_BYTES:
        raise OverLimit(f"expands to over {in_units(MAX_PARQUET_BYTES)}")
