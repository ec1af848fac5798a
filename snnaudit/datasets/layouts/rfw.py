"""RFW: `<Race>/<id>/<id>_0001.jpg`. Race is the only label."""

import re

import pandas as pd

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.stores import Renamed, Tree

NAME = "rfw"
ALIASES = ("rfw", "racialfaces")
HOW_TO_GET = (
    "RFW is given out on request. Apply for test.tar.gz at http://www.whdeng.cn/RFW/testing.html"
)
ORIGIN = "Racial Faces in the Wild (Wang et al., ICCV 2019). On request; no redistribution."
RACES = ("African", "Asian", "Caucasian", "Indian")
_IMAGE = re.compile(rf"(?:^|/)(({'|'.join(RACES)})/([^/]+)/\3_\d+\.\w+)$")


def recognise(tree: Tree) -> Catalog | None:
    found = [*filter(None, map(_IMAGE.search, tree.images))]
    table = pd.DataFrame(
        sorted({match.groups() for match in found}),
        columns=["image", "race", "identity"],
        dtype="string",
    )
    # Names that recur under every race are a user's classes, not people.
    folders = len(table.drop_duplicates(["race", "identity"]))
    if 2 * len(found) <= len(tree.images) or 2 * table["identity"].nunique() <= folders:
        return None
    locations = {match[1]: match.string for match in found}
    strays = sorted({*tree.images} - {match.string for match in found})
    return Catalog.of(
        pd.concat([table, pd.DataFrame({"image": strays}, dtype="string")]),
        name=NAME,
        origin=ORIGIN,
        store=Renamed(tree, {path: path for path in strays} | locations),
        is_known=True,
        groups={"race": RACES},
        target="race",
        gated=("race",),
        identity="identity",
    )
