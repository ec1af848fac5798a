"""Reads label tables as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from snnaudit.datasets.stores import IMAGE_SUFFIXES, MAX_FILE_BYTES
from snnaudit.errors import SnnauditError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SEPARATORS = ",;\t|"
MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
PATH_COLUMNS = ("image", "file", "path", "filename", "file_name", "image_path", "filepath")
_HEAD_LINES = 50


def key(text: str) -> str:
    """The form in which names are compared: case, spacing and underscores do not count."""
    return re.sub(r"[\s_]+", "_", text.strip().casefold())


def is_image(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES)


def listing(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SnnauditError(
                f"{path}: over {MAX_FILE_BYTES >> 20} MiB, the limit for a text table. "
                "Save it as parquet."
            )
        return path.read_bytes()
    except OSError as error:
        raise SnnauditError(f"{path}: cannot read it ({error.strerror}).") from error


def to_text(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SnnauditError(f"{source}: not UTF-8 text. Save it as CSV UTF-8.") from error


def parse_table(content: bytes, source: object) -> pd.DataFrame:
    """Return the table under its header, with the column of paths named `image`."""
    text = to_text(content, source)
    try:
        reader = _reader(text, _separator(text, source))
        lines = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise SnnauditError(f"{source}: not a valid table ({error}). Check its quotes.") from error
    start = _header_position([row for _, row in lines[:_HEAD_LINES]])
    if start is None:
        raise SnnauditError(
            f"{source}: found no header above the image paths. Add a line that names the columns."
        )
    header = lines[start][1]
    width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    rows = []
    for number, row in lines[start + 1 :]:
        if "".join(row[width:]).strip():
            raise SnnauditError(
                f"{source}: line {number} has more cells than the header. "
                "Name every column, and quote cells that hold the separator."
            )
        if row != header and not row[0].startswith("# "):
            rows.append(row[:width] + [""] * (width - len(row)))
    table = tidy(pd.DataFrame(rows, columns=header[:width], dtype="string"), source)
    return name_paths(table, source)


def tidy(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """Give columns their comparable names, and cells their plain text or null."""
    table = table.set_axis([key(str(name)) for name in table.columns], axis=1)
    table = table.loc[:, table.columns != ""]
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise SnnauditError(f"{source}: two columns are named '{repeated[0]}'. Rename one.")
    cells = {name: table[name].astype("string").str.strip() for name in table}
    return pd.DataFrame(
        {name: column.mask(column.str.lower().isin(MISSING)) for name, column in cells.items()}
    )


def name_paths(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """Find the column of paths by what it holds, and name it `image`."""
    columns = [name for name in table if any(map(is_image, table[name].dropna()[:_HEAD_LINES]))]
    if len(columns) > 1:
        columns = [name for name in PATH_COLUMNS if name in columns][:1] or columns
    if not columns:
        raise SnnauditError(f"{source}: no column holds image paths, such as faces/1.jpg. Add one.")
    if len(columns) > 1:
        raise SnnauditError(
            f"{source}: the columns {listing(columns)} all hold image paths. "
            "Name the one to use 'image'."
        )
    paths = table[columns[0]].str.replace("\\", "/").str.removeprefix("./")
    return table.drop(columns=[columns[0], "image"], errors="ignore").assign(image=paths)


def _reader(text: str, separator: str) -> "csv._reader":  # type: ignore[name-defined]
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _separator(text: str, source: object) -> str:
    """The separator that cuts the first rows of images into the most cells."""
    head = list(islice(io.StringIO(text, newline=""), _HEAD_LINES))

    def cells(separator: str) -> int:
        rows = csv.reader(head, delimiter=separator, skipinitialspace=True)
        filled = [row for row in rows if "".join(row).strip()]
        start = _header_position(filled)
        widths = [len(row) for row in filled if any(map(is_image, row))]
        return min(len(filled[start or 0]), max(widths)) if widths else 0

    separator = max(SEPARATORS, key=cells)
    if cells(separator) < 2:
        raise SnnauditError(
            f"{source}: found no rows with an image path, such as faces/1.jpg, and its labels. "
            "Separate the cells with commas, semicolons or tabs, and save it as CSV UTF-8."
        )
    return separator


def _header_position(rows: Sequence[Sequence[str]]) -> int | None:
    """The header is the last line above the first image that names the paths' column."""
    for first, row in enumerate(rows):
        for column, cell in enumerate(row):
            if is_image(cell):
                above = reversed(range(first))
                return next((at for at in above if _is_header(rows[at], column)), None)
    return None


def _is_header(row: Sequence[str], column: int) -> bool:
    named = column < len(row) and row[column].strip()
    return bool(named) and sum(bool(cell.strip()) for cell in row) > 1
