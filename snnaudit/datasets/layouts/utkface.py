"""UTKFace: the labels are in the names, `<age>_<gender>_<race>_<timestamp>.jpg.chip.jpg`."""

import re
from bisect import bisect

import pandas as pd

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.layouts.fairface import AGE_BANDS
from snnaudit.datasets.stores import Renamed, Tree

NAME = "utkface"
ALIASES = ("utk",)
HOW_TO_GET = (
    "UTKFace is for non-commercial research only. Get UTKFace.tar.gz from "
    "https://susanqq.github.io/UTKFace/"
)
ORIGIN = (
    "UTKFace (Zhang, Song and Qi, CVPR 2017); labels estimated by an algorithm and checked by a "
    "person. For non-commercial research; no redistribution."
)
GENDERS = ("Male", "Female")
RACES = ("White", "Black", "Asian", "Indian", "Others")
_BAND_STARTS = (3, 10, 20, 30, 40, 50, 60, 70)
_NAME = re.compile(r"\d{1,3}_(?:\d?_){1,2}\d{14}")
_LABELS = re.compile(r"(\d{1,3})_([01])_([0-4])_\d{14}")


def recognise(tree: Tree) -> Catalog | None:
    paths = [path for path in tree.images if _NAME.match(path.rpartition("/")[2])]
    if 2 * len(paths) <= len(tree.images):
        return None
    strays = sorted({*tree.images} - {*paths})
    # Uploads repeat the pictures: in a second folder, in `crop_part1`, and uncropped.
    paths = [path for path in paths if "crop_part1/" not in path] or paths
    paths = [path for path in paths if "chip." in path] or paths
    deepest_first = sorted(paths, key=lambda path: -path.count("/"))
    locations = {path.rpartition("/")[2]: path for path in [*strays, *deepest_first]}
    repeats = len(tree.images) - len(locations)
    note = f"Files of {NAME} left out as repeats, or as another release of it: {repeats:,}."
    rows = [(name, *_labels(name)) for name in sorted(locations)]
    return Catalog.of(
        pd.DataFrame(rows, columns=["image", "age", "gender", "race"], dtype="string"),
        name=NAME,
        origin=ORIGIN,
        store=Renamed(tree, locations),
        is_known=True,
        groups={"race": tuple(sorted(RACES)), "gender": tuple(sorted(GENDERS)), "age": AGE_BANDS},
        target="gender",
        gated=("race",),
        notes=(note,) if repeats else (),
    )


def _labels(name: str) -> tuple[str | None, ...]:
    if not (found := _LABELS.match(name)):  # a field is lost, and nothing says which
        return None, None, None
    age, gender, race = map(int, found.groups())
    return AGE_BANDS[bisect(_BAND_STARTS, age)], GENDERS[gender], RACES[race]
