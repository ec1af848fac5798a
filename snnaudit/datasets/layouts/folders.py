"""A user's own folders: `<group>/<class>/<image>`, perhaps under `train/` and `test/`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from snnaudit.datasets.catalog import PART_NAMES, Catalog, part_name
from snnaudit.datasets.layouts.table import ORIGIN
from snnaudit.datasets.spelling import distinct, is_image, key, strangers
from snnaudit.datasets.stores import Tree

OUTER, INNER = "group", "class"
OUTPUTS = "snnaudit-"


class Folders(Catalog):
    """Its two levels have no names until a card or an option gives them some."""

    def named(self, attribute: str, target: str, classes: Sequence[str]) -> Catalog:
        """The inner folders are the classes, unless only the outer ones match `classes`."""
        swapped = strangers(self.table[INNER], classes) and not strangers(
            self.table[OUTER], classes
        )
        group, label = (INNER, OUTER) if swapped else (OUTER, INNER)
        attribute, target = key(attribute), key(target)
        columns = {attribute: self.table[group], target: self.table[label]}
        return replace(
            self,
            table=self.table.drop(columns=[OUTER, INNER]).assign(**columns),
            groups={attribute: self.groups[group if attribute != target else label]},
            gated=(attribute,),
            target=target,
        )


def recognise(tree: Tree) -> Catalog | None:
    if not tree.images:
        return None
    places = [path.split("/")[:-1] for path in tree.images]
    depth = Counter(map(len, places)).most_common(1)[0][0]
    usual = {tuple(place) for place in places if len(place) == depth}
    if depth < 2:
        return None
    parts = {part_name(place[-3]) for place in usual} if depth > 2 else set()
    has_parts = len(parts) > 1 and parts <= {*PART_NAMES}
    levels = ["split", OUTER, INNER] if has_parts else [OUTER, INNER]
    tops = {place[: -len(levels)] for place in usual}
    if len(tops) > 1 or any(part_name(place[-2]) in PART_NAMES for place in usual):
        return None

    def row(place: list[str]) -> Sequence[str | None]:
        if len(place) == depth:
            return place[-len(levels) :]
        # An image at another depth is counted in its part, as one without labels.
        part = next((name for name in place if part_name(name) in parts), None)
        return [part, None, None][-len(levels) :]

    table = pd.DataFrame(map(row, places), columns=levels, dtype="string").assign(image=tree.images)
    # An empty folder, or a broken link to one, is a group too: its lack of images is noticed.
    top = tree.path.joinpath(*tops.pop())
    groups = {}
    for level in (OUTER, INNER):
        entries = top.glob("/".join(["[!._]*"] * (levels.index(level) + 1)))
        names = [path.name for path in entries if not path.is_file()]
        folders = [name for name in names if not is_image(name) and not name.startswith(OUTPUTS)]
        groups[level] = distinct(pd.Series([*table[level].dropna().unique(), *folders]))
    return Folders.of(
        table.astype("string"), name=tree.name, origin=ORIGIN, store=tree, groups=groups
    )
