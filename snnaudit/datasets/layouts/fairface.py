"""FairFace: `train/N.jpg` and `val/N.jpg`, with a label file for each, beside or above them."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from snnaudit.datasets.archives import ARCHIVE_SUFFIXES, open_tree
from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.spelling import strangers
from snnaudit.datasets.stores import Folder, Renamed, Store, Tree
from snnaudit.datasets.tables import TABLE_SUFFIXES, TEXT_SUFFIXES, parse_labels, read_file
from snnaudit.errors import SnnauditError
from snnaudit.text import listed

NAME = "fairface"
ALIASES = (NAME,)
ORIGIN = "FairFace (Kärkkäinen and Joo, WACV 2021), labelled by its annotators. CC BY 4.0."
AGE_BANDS = ("0-2", "3-9", "10-19", "20-29", "30-39", "40-49", "50-59", "60-69", "more than 70")
GROUPS = {
    "race": (
        *("Black", "East Asian", "Indian", "Latino_Hispanic"),
        *("Middle Eastern", "Southeast Asian", "White"),
    ),
    "gender": ("Female", "Male"),
    "age": AGE_BANDS,
}
_IMAGE = re.compile(r"(.*/|)((?:train|val)/\d+\.jpg)", re.IGNORECASE)


def has_its_columns(table: pd.DataFrame, source: object) -> bool:
    if not {*GROUPS} <= {*table}:
        return False
    marked = "service_test" in table or NAME in Path(str(source)).name.lower()
    return marked or "Latino_Hispanic" in table["race"].dropna().unique()


def is_label_file(table: pd.DataFrame, source: object) -> bool:
    numbered = table["image"].dropna()[:100].map(lambda path: bool(_IMAGE.fullmatch(path)))
    return has_its_columns(table, source) and numbered.mean() > 0.5


def catalog(table: pd.DataFrame, store: Store, source: object) -> Catalog:
    table = table.assign(age=table["age"].replace("70+", AGE_BANDS[-1]))
    for column, values in GROUPS.items():
        if unknown := strangers(table[column], values):
            raise SnnauditError(
                f"{source}: FairFace has no {column} {listed(unknown, 20)}. "
                "Correct it, or download the labels again."
            )
    official = table["split"].isin(["train", "val", "validation"]).all()
    return Catalog.of(
        table,
        name=NAME,
        origin=ORIGIN,
        store=store,
        is_known=True,
        groups=GROUPS,
        target="gender",
        gated=("race",),
        official_part="val" if official else None,
    )


def recognise(tree: Tree) -> Catalog | None:
    if not any(map(_IMAGE.fullmatch, tree.images)):
        return None
    names = [name for name in tree.files if name.lower().endswith(TEXT_SUFFIXES)]
    inside = {tree.path / name: content for name, content in tree.read_all(names).items()}
    parts = _label_files(inside)
    if not parts and any(name.lower().endswith(TABLE_SUFFIXES) for name in tree.files):
        return None  # the user's own images, with labels of their own
    for folder in tree.path.absolute().parents[:2]:
        if len(parts) < 2:
            above = [*folder.glob("fairface_label*.csv"), *folder.glob("*_labels.csv")]
            parts = _label_files({path: read_file(path) for path in above}, skip=parts) | parts
    if not parts:
        raise SnnauditError(
            f"{tree.path}: holds images named as FairFace's, but no labels. Put "
            "fairface_label_val.csv, which is a separate download, beside them."
        )
    store = _numbered(tree)
    table = pd.concat([parts[part] for part in sorted(parts)], ignore_index=True)
    # A label file that was cut short must not drop images unnoticed.
    unlisted = sorted(store.locations.keys() - set(table["image"].tolist()))
    unlabelled = _with_parts(pd.DataFrame({"image": unlisted}, dtype="string"))
    table = pd.concat([table, unlabelled[unlabelled["split"].isin(parts)]], ignore_index=True)
    return catalog(table, store, tree.path)


def recognise_part(folder: Tree) -> Catalog | None:
    """The folder `val` or `train` itself, whose label file lies above it."""
    above = folder.path.resolve().parent
    labels = above / f"fairface_label_{folder.name}.csv"
    return (
        from_label_file(parse_labels(read_file(labels), labels), labels)
        if labels.is_file()
        else None
    )


def from_label_file(table: pd.DataFrame, path: Path) -> Catalog:
    first = next(filter(None, map(_IMAGE.fullmatch, table["image"].dropna())))
    table = _with_parts(table)
    for store in _stores_near(path.absolute().parent, first[1]):
        if any(map(store.holds, table["image"].dropna())):
            return catalog(table, store, path)
    raise SnnauditError(
        f"{path}: FairFace's labels, but {first[2]} and the other images are not near. "
        "Put it beside the folder 'val' or the zip."
    )


def _label_files(
    contents: dict[Path, bytes], skip: Collection[str] = ()
) -> dict[str, pd.DataFrame]:
    """The rows of each part. A file with the official name wins over others."""
    found: dict[str, dict[Path, pd.DataFrame]] = {}
    for path, content in contents.items():
        head = content[:4096].lower()
        if path.name.lower().startswith("fairface_label") or (b"race" in head and b".jpg" in head):
            table = parse_labels(content, path)
            if is_label_file(table, path):
                for part, rows in _with_parts(table).groupby("split"):
                    found.setdefault(part, {})[path] = rows
    parts = {}
    for part in found.keys() - set(skip):
        tables = found[part]
        paths = [path for path in tables if path.name == f"fairface_label_{part}.csv"] or [*tables]
        if not all(tables[path].equals(tables[paths[0]]) for path in paths):
            raise SnnauditError(
                f"{listed(map(str, paths))}: each labels FairFace's '{part}' images. "
                "Pass the one to use."
            )
        parts[part] = tables[paths[0]]
    return parts


def _with_parts(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the folders that a user put before `val/N.jpg`, and name each row's part."""
    image = table["image"].str.replace(r"(?i)^.*/((?:train|val)/[^/]*)$", r"\1", regex=True)
    image = image.str.lower()
    part = image.str.replace("/.*", "", regex=True)
    # A row that has lost its path still counts, as a missing image of the part around it.
    part = part.where(part.isin(["train", "val"])).ffill().bfill()
    return table.assign(image=image, split=part)


def _numbered(tree: Tree) -> Renamed:
    """The tree's images as `val/N.jpg`. Of the two releases, the tighter crop is the usual one."""
    found = [*filter(None, map(_IMAGE.fullmatch, tree.images))]
    found = [match for match in found if "margin025" in match[1]] or found
    locations: dict[str, str] = {}
    for match in found:
        if (other := locations.setdefault(match[2].lower(), match[0])) != match[0]:
            raise SnnauditError(
                f"{tree.path}: holds FairFace twice ({other} and {match[0]}). "
                "Pass the folder of one copy."
            )
    return Renamed(tree, locations)


def _stores_near(folder: Path, prefix: str) -> Iterator[Store]:
    for base in (folder, folder.parent):
        yield Folder(base / prefix)
        yield Folder(base)
        for path in sorted(base.glob("*")):
            named = NAME in path.name.lower() or (base == folder and path.name == "images")
            if named and (path.is_dir() or path.name.lower().endswith(ARCHIVE_SUFFIXES)):
                yield _numbered(open_tree(path))
