"""One spelling for what people and spreadsheets write in many ways."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif"),
    *(".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pnm"),
    # Not decoded, but listed so that they are counted as unreadable.
    *(".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
MISSING = (
    *("", "na", "n/a", "nan", "null"),
    *("#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"),  # a formula's errors
    *("#calc!", "#error!", "#spill!"),
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_BAND = r"\d{1,3}-\d{1,3}"
_MONTH = "|".join(MONTHS)
_DATES = re.compile(
    rf"(\d\d?)[-. ]+({_MONTH})|({_MONTH})[-. ]+(\d\d?)"
    r"|(\d\d?)[/.](\d\d?)[/.]\d{2,4}|\d{4}-(\d\d)-(\d\d)(?: 00:00:00)?"
)


def key(text: str) -> str:
    """The form in which names are compared: case, spacing and underscores do not count."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


def value_key(value: str) -> str:
    """As `key`; and a whole number is the same with or without a spreadsheet's decimals."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", key(value))


def distinct(column: pd.Series) -> tuple[str, ...]:
    """Each value once, in its commonest spelling, with numbers in their order."""
    counts = column.value_counts().sort_index(ascending=False).sort_values(kind="stable")
    commonest = {value_key(value): value for value in counts.index}
    order = sorted(commonest, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    return tuple(commonest[name] for name in order)


def respell(column: pd.Series, names: Iterable[str]) -> pd.Series:
    """Give each value the spelling that it has in `names`, or null if it is not among them."""
    spelling = {value_key(name): name for name in names}
    found = {value: spelling.get(value_key(value)) for value in column.dropna().unique()}
    return column.map(found).astype("string")


def strangers(column: pd.Series, names: Iterable[str]) -> list[str]:
    known = {value_key(name) for name in names}
    return sorted(value for value in column.dropna().unique() if value_key(value) not in known)


def tidy_cells(column: pd.Series) -> pd.Series:
    cells = column.astype("string").str.strip()
    cells = cells.mask(cells.str.lower().isin(MISSING))
    if cells.str.fullmatch(_BAND).any():
        cells = cells.map({value: _band(value) for value in cells.dropna().unique()})
    return cells.astype("string")


def is_image(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_SUFFIXES)


def plain_path(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./")


def _band(value: str) -> str:
    """Among bands, a date is a band that a spreadsheet misread: 9-Mar and 03-Sep were 3-9."""
    if not (date := _DATES.fullmatch(value.lower())):
        return value
    ends = [MONTHS.index(end) + 1 if end in MONTHS else int(end) for end in date.groups() if end]
    return f"{min(ends)}-{max(ends)}"
