"""A user's own table of paths, labels and attributes."""

import posixpath
from pathlib import Path

import pandas as pd

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.stores import Folder, Renamed, Store, Tree
from snnaudit.errors import SnnauditError
from snnaudit.text import listed

ORIGIN = "The user's own images and labels."
_PROBES = 200


def catalog(table: pd.DataFrame, store: Store, name: str) -> Catalog:
    identity = "identity" if "identity" in table else None
    return Catalog.of(table, name=name, origin=ORIGIN, store=store, identity=identity)


def from_file(table: pd.DataFrame, path: Path) -> Catalog:
    """Paths start at the table's folder or, if no image is there, at one folder next to it."""
    names = table["image"].dropna().tolist()
    folder = path.absolute().parent
    if any(map(Folder(folder).holds, names)):
        return catalog(table, Folder(folder), path.stem)
    probes = names[:: len(names) // _PROBES + 1]
    near = [folder.parent, *sorted(folder.glob("*/"))]
    roots = [root for root in near if any(map(Folder(root).holds, probes))]
    if len(roots) > 1:
        raise SnnauditError(
            f"{path}: its images could be in {listed(map(str, roots))}. "
            "Write each path from the table's own folder."
        )
    if not roots:
        raise _no_images(path, names[0])
    return catalog(table, Folder(roots[0]), path.stem)


def from_archive(table: pd.DataFrame, tree: Tree, member: str) -> Catalog:
    names, folder = table["image"].dropna().tolist(), posixpath.dirname(member)
    store = Renamed(
        tree, {name: posixpath.normpath(posixpath.join(folder, name)) for name in names}
    )
    if not any(map(store.holds, names)):
        raise _no_images(tree.path / member, names[0])
    return catalog(table, store, tree.name)


def _no_images(source: Path, example: str) -> SnnauditError:
    return SnnauditError(
        f"{source}: found none of its images, such as {example}. "
        "Write each path from the table's own folder."
    )
