"""Reads tables as people and spreadsheets save them: CSV, TSV and parquet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from snnaudit.datasets.parquet import read_categories, reading_parquet, to_frame
from snnaudit.datasets.spelling import is_image, key, plain_path, tidy_cells
from snnaudit.errors import SnnauditError
from snnaudit.files import read_bytes
from snnaudit.limits import MAX_COLUMNS, MAX_FILE_BYTES, MAX_FILES, MAX_PREDICTIONS, MAX_TEXT_CELLS
from snnaudit.text import listed

TEXT_SUFFIXES = (".csv", ".tsv")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES)
SEPARATORS = ",;\t|"
PATH_COLUMNS = ("image", "file", "path", "filename", "file_name", "image_path", "filepath")
HEAD_LINES = 50
_FOOTER = re.compile(r"(grand )?totals?:?|```", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_NO_UNIT = ("", "-", "\N{EN DASH}")

Rows = Sequence[Sequence[str]]


def read_table(
    path: Path, required: Sequence[str], most_rows: int = MAX_PREDICTIONS
) -> pd.DataFrame:
    """Read a table with the columns `required`: nullable strings, under names in `key` form."""

    def find_header(rows: Rows) -> int | None:
        return next((at for at, row in enumerate(rows) if {*required} <= {*map(key, row)}), None)

    if path.suffix.lower() in PARQUET_SUFFIXES:
        with reading_parquet(path):
            table = tidy(to_frame(read_categories(path, most_rows)), path)
    else:
        table = _parse(to_text(read_file(path), path), path, find_header, most_rows)
    if table is None or not {*required} <= {*table}:
        raise SnnauditError(
            f"{path}: found no column named {listed(map(repr, required))}. "
            "Add a header that has it, or rename the column."
        )
    return table


def parse_labels(content: bytes, source: object) -> pd.DataFrame:
    """Read a text table of images, and name its column of paths `image`."""
    table = _parse(to_text(content, source), source, _header_above_images, MAX_FILES)
    if table is None:
        raise SnnauditError(
            f"{source}: needs a header that names the columns, then a row for each image with its "
            "path (such as faces/1.jpg) and labels, separated by commas, semicolons or tabs."
        )
    return name_paths(table, source)


def read_file(path: Path) -> bytes:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise SnnauditError(f"{path}: a spreadsheet's own format. Save it as CSV UTF-8.")
    return read_bytes(path, MAX_FILE_BYTES, "a text table", "Save it as parquet.")


def to_text(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SnnauditError(f"{source}: not UTF-8 text. Save it as CSV UTF-8.") from error


def tidy(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """Give columns their comparable names, and cells their plain text or null."""
    names = [key(str(name)) for name in table.columns]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise SnnauditError(f"{source}: two columns are named '{repeated[0]}'. Rename one.")
    return pd.DataFrame(
        {name: tidy_cells(table.iloc[:, at]) for at, name in enumerate(names) if name}
    )


def name_paths(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """Find the column of paths by what it holds, and name it `image`."""
    columns = [name for name in table if any(map(is_image, table[name].dropna()[:HEAD_LINES]))]
    columns = [name for name in PATH_COLUMNS if name in columns][:1] or columns
    if not columns:
        raise SnnauditError(f"{source}: no column holds image paths, such as faces/1.jpg. Add one.")
    if len(columns) > 1:
        raise SnnauditError(
            f"{source}: the columns {listed(columns)} all hold image paths. "
            "Name the one to use 'image'."
        )
    paths = table[columns[0]].map(plain_path, na_action="ignore").astype("string")
    return table.drop(columns=[columns[0], "image"], errors="ignore").assign(image=paths)


def _parse(
    text: str, source: object, find_header: Callable[[Rows], int | None], most_rows: int
) -> pd.DataFrame | None:
    """Cut the text by the separator that gives the widest header. Lines above that are a title."""
    head = list(islice(io.StringIO(text, newline=""), HEAD_LINES))
    try:
        headers = {}
        for separator in SEPARATORS:
            rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
            if any(len(row) > MAX_COLUMNS for row in rows):
                raise SnnauditError(
                    f"{source}: over {MAX_COLUMNS:,} columns, the limit for a table."
                )
            if (start := find_header(rows)) is not None:
                headers[separator] = start, rows[start]
        if not headers:
            return None
        separator = max(headers, key=lambda separator: len(headers[separator][1]))
        start, header = headers[separator]
        most_rows = min(most_rows, MAX_TEXT_CELLS // _width(header))
        body = list(islice(_body(text, separator, start, header, source), most_rows + 1))
    except csv.Error as error:
        raise SnnauditError(f"{source}: not a valid table ({error}). Check its quotes.") from error
    if len(body) > most_rows:
        raise SnnauditError(
            f"{source}: over {most_rows:,} rows, the limit for a table of this kind and width."
        )
    while body and _FOOTER.fullmatch(next(filter(str.strip, body[-1])).strip()):
        body.pop()
    if len(body) > 1 and _starts_with_units(body):
        del body[0]
    return tidy(pd.DataFrame(body, columns=header[: _width(header)], dtype="string"), source)


def _starts_with_units(body: Rows) -> bool:
    """Whether the first row has only words such as "years", each above a column of numbers."""
    units = {at: cell for at, cell in enumerate(body[0]) if cell.strip() not in _NO_UNIT}
    if any(is_image(cell) or _DIGIT.search(cell) for cell in units.values()):
        return False
    below = (tidy_cells(pd.Series([row[at] for row in body[1:]])).dropna() for at in units)
    return all(len(cells) and all(map(_DIGIT.search, cells)) for cells in below)


def _width(header: Sequence[str]) -> int:
    """Without the empty columns that a spreadsheet leaves at the end."""
    return max(at for at, name in enumerate(header) if name.strip()) + 1


def _body(
    text: str, separator: str, start: int, header: list[str], source: object
) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    width = _width(header)
    for row in islice(reader, start + 1, None):
        cells = "".join(row)
        if not cells.strip() or row == header or row[0].startswith("# "):
            continue
        # A quote that is never closed swallows the rows below it.
        if "\n" in cells and any(separator in cell.partition("\n")[2] for cell in row):
            raise csv.Error(f"a quoted cell that ends on line {reader.line_num} holds whole rows")
        if len(row) > width and "".join(row[width:]).strip():
            raise SnnauditError(
                f"{source}: line {reader.line_num} has more cells than the header. "
                "Name every column, and quote cells that hold the separator."
            )
        yield row if len(row) == width else (row + [""] * width)[:width]


def _header_above_images(rows: Rows) -> int | None:
    """The last line above the first image that names the paths' column and another."""
    paths = ((at, i) for at, row in enumerate(rows) for i, cell in enumerate(row) if is_image(cell))
    first, column = next(paths, (0, 0))
    for at in reversed(range(first)):
        named = tidy_cells(pd.Series(rows[at])).notna()
        if named.get(column) and named.sum() > 1 and rows[at][column].strip() not in _NO_UNIT:
            return at
    return None
