"""An example data set, whose files are named `toy_<race>_<gender>_<number>.png`."""

import re

import pandas as pd

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.stores import Tree

NAME = "toyfaces"
ALIASES = (NAME,)
HOW_TO_GET = "ToyFaces is an example, and is published nowhere."
_IMAGE = re.compile(r"(?:.*/)?toy_(\w+)_(Female|Male)_\d+\.png")


def recognise(tree: Tree) -> Catalog | None:
    found = {path: _IMAGE.fullmatch(path) for path in tree.images}
    if not any(found.values()):
        return None
    # An image with another name is kept without labels, so that the report counts it.
    rows = [(path, *(match.groups() if match else (None, None))) for path, match in found.items()]
    return Catalog.of(
        pd.DataFrame(rows, columns=["image", "race", "gender"], dtype="string"),
        name=NAME,
        origin="ToyFaces: an example.",
        store=tree,
        is_known=True,
        groups={"race": ("A", "B"), "gender": ("Female", "Male")},
        target="gender",
        gated=("race",),
    )
