"""One file for each way that a data set lies on disk. Each turns it into a Catalog."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from snnaudit.datasets.archives import ARCHIVE_SUFFIXES, Bundle, open_tree
from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.layouts import fairface, folders, table
from snnaudit.datasets.shards import holds_images, read_shards
from snnaudit.datasets.spelling import is_image
from snnaudit.datasets.stores import Folder, Tree
from snnaudit.datasets.tables import (
    PARQUET_SUFFIXES,
    TABLE_SUFFIXES,
    TEXT_SUFFIXES,
    name_paths,
    parse_labels,
    read_file,
    read_table,
)
from snnaudit.discovery import modules_with
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_FILES
from snnaudit.text import listed

KNOWN = {layout.NAME: layout for layout in modules_with(__name__, "NAME", "recognise")}
"""The published sets. Each also has `ALIASES`, and `HOW_TO_GET` unless it can be downloaded."""


def recognise(path: Path, *, labelled: bool = True) -> Catalog:
    """Index a table, folder or archive. Unless `labelled`, any heap of images will do."""
    if not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES):
        return _from_file(path)
    tree = open_tree(path)
    if isinstance(tree, Folder) and not tree.images:
        if archives := _ending(tree, ARCHIVE_SUFFIXES):
            tree = Bundle(tree, archives)
        elif shards := [n for n in _ending(tree, PARQUET_SUFFIXES) if holds_images(path / n)]:
            # Hugging Face has FairFace in two crops.
            shards = [name for name in shards if name.startswith("0.25/")] or shards
            return _from_shards([path / name for name in shards], tree.name)
    try:
        return _from_tree(tree)
    except SnnauditError:
        if labelled or not tree.images:
            raise
        return table.catalog(pd.DataFrame({"image": tree.images}, dtype="string"), tree, tree.name)


def _from_file(path: Path) -> Catalog:
    if is_image(path.name) or not path.is_file():
        raise SnnauditError(f"{path}: not a data set. Pass a folder, an archive or a label table.")
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        labels = parse_labels(read_file(path), path)
    elif holds_images(path):
        return _from_shards([path], path.stem)
    else:
        labels = name_paths(read_table(path, (), MAX_FILES), path)
    if fairface.is_label_file(labels, path):
        return fairface.from_label_file(labels, path)
    return table.from_file(labels, path)


def _from_shards(paths: Sequence[Path], name: str) -> Catalog:
    labels, store = read_shards(paths)
    if fairface.has_its_columns(labels, name):
        return fairface.catalog(labels, store, paths[0])
    return table.catalog(labels, store, name)


def _from_tree(tree: Tree) -> Catalog:
    found = [catalog for layout in KNOWN.values() if (catalog := layout.recognise(tree))]
    if len(found) > 1:
        names = listed(catalog.name for catalog in found)
        raise SnnauditError(f"{tree.path}: holds {names}. Pass each with its own --data.")
    if found:
        return found[0]
    on_disk = isinstance(tree, Folder)
    if on_disk and (part := fairface.recognise_part(tree)):
        return part
    tables = _ending(tree, TABLE_SUFFIXES if on_disk else TEXT_SUFFIXES)
    if len(tables) == 1:
        try:
            if on_disk:
                catalog = _from_file(tree.path / tables[0])
                return catalog if catalog.is_known else replace(catalog, name=tree.name)
            labels = parse_labels(tree.read_all(tables)[tables[0]], tree.path / tables[0])
            return table.from_archive(labels, tree, tables[0])
        except SnnauditError as error:
            raise SnnauditError(f"{error} If it is not the label table, move it away.") from error
    if tables:
        raise SnnauditError(
            f"{tree.path}: holds the tables {listed(tables)}. Pass the one with the labels."
        )
    if catalog_of_folders := folders.recognise(tree):
        return catalog_of_folders
    raise SnnauditError(
        f"{tree.path}: {'no labels found' if tree.images else 'holds no images'}. Pass FairFace, "
        "UTKFace, DemogPairs or RFW, a table of paths and labels, or folders laid out as "
        "GROUP/CLASS/image.jpg."
    )


def _ending(tree: Tree, suffixes: tuple[str, ...]) -> list[str]:
    return [name for name in tree.files if name.lower().endswith(suffixes)]
