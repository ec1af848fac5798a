"""DemogPairs: six lists, such as `Asian_Females.txt`, name images as `<identity>/<image>.jpg`."""

import pandas as pd

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.spelling import plain_path
from snnaudit.datasets.stores import Renamed, Tree
from snnaudit.datasets.tables import to_text
from snnaudit.errors import SnnauditError
from snnaudit.text import listed

NAME = "demogpairs"
ALIASES = ("demog",)
HOW_TO_GET = (
    "DemogPairs is for non-commercial research only. Get DemogPairs.zip from "
    "https://ihupont.github.io/publications/2019-05-16-demogpairs"
)
ORIGIN = "DemogPairs (Hupont and Fernández, FG 2019). For non-commercial research."
GROUPS = {"race": ("Asian", "Black", "White"), "gender": ("Female", "Male")}
LISTS = {f"{r}_{g}s.txt": (r, g) for r in GROUPS["race"] for g in GROUPS["gender"]}


def recognise(tree: Tree) -> Catalog | None:
    texts = {_tail(path, 1).lower(): path for path in tree.files if path.lower().endswith(".txt")}
    paths = {name: texts[name.lower()] for name in LISTS if name.lower() in texts}
    if not paths:
        return None
    if absent := [name for name in LISTS if name not in paths]:
        raise SnnauditError(f"{tree.path}: DemogPairs without {listed(absent, 20)}. Restore them.")
    contents = tree.read_all([*paths.values()])
    rows = [
        (image, image.partition("/")[0], *LISTS[name])
        for name, path in paths.items()
        for image in _images(contents[path], tree.path / path)
    ]
    locations = {_tail(path, 2): path for path in tree.images}
    if not any(image in locations for image, *_ in rows):
        raise SnnauditError(
            f"{tree.path}: holds DemogPairs' lists but not its images. Pass the folder with both."
        )
    unlisted = len(locations.keys() - {image for image, *_ in rows})
    return Catalog.of(
        pd.DataFrame(rows, columns=["image", "identity", "race", "gender"], dtype="string"),
        name=NAME,
        origin=ORIGIN,
        store=Renamed(tree, locations),
        is_known=True,
        groups=GROUPS,
        target="gender",
        gated=("race",),
        identity="identity",
        notes=(f"Images of {NAME} that no list names: {unlisted:,}.",) if unlisted else (),
    )


def _images(content: bytes, source: object) -> list[str]:
    rows = (line.strip().split(None, 1) for line in to_text(content, source).splitlines())
    paths = [plain_path(row[-1]) for row in rows if row and row[-1].lower() != "image_path"]
    if not paths:
        raise SnnauditError(f"{source}: lists no images. Restore it from DemogPairs.zip.")
    return [_tail(path, 2) for path in paths]


def _tail(path: str, parts: int) -> str:
    return "/".join(path.split("/")[-parts:])
