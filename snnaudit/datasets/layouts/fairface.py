"""FairFace: `train/N.jpg` and `val/N.jpg`, with a label file for each."""

import pandas as pd

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.stores import Tree
from snnaudit.datasets.tables import parse_table

NAME = "fairface"
ORIGIN = "FairFace (Kärkkäinen and Joo, WACV 2021), labelled by its annotators. CC BY 4.0."
GROUPS = {
    "race": (
        *("Black", "East Asian", "Indian", "Latino_Hispanic"),
        *("Middle Eastern", "Southeast Asian", "White"),
    ),
    "gender": ("Female", "Male"),
    "age": ("0-2", "3-9", *(f"{n}0-{n}9" for n in range(1, 7)), "more than 70"),
}


def recognise(tree: Tree) -> Catalog | None:
    names = [name for name in tree.files if name.startswith("fairface_label_")]
    if not names:
        return None
    table = pd.concat(
        [parse_table(content, name) for name, content in tree.read_all(names).items()],
        ignore_index=True,
    )
    table["split"] = table["image"].str.replace("/.*", "", regex=True)
    return Catalog(NAME, ORIGIN, tree, table, GROUPS, "gender", ("race",), held_out="val")
