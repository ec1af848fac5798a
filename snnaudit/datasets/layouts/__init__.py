"""One file for each way that a data set lies on disk. Each turns it into a Catalog."""

from pathlib import Path

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.layouts import fairface
from snnaudit.datasets.stores import open_tree
from snnaudit.errors import SnnauditError

KNOWN = ("fairface", "utkface", "demogpairs", "rfw")
ALIASES = {"utkface": ("utk",), "demogpairs": ("demog",), "rfw": ("rfw", "racialfaces")}


def recognise(path: Path) -> Catalog:
    if catalog := fairface.recognise(open_tree(path)):
        return catalog
    raise SnnauditError(f"{path}: no known layout.")
