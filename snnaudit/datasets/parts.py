"""Cuts the part that `--split` names out of a whole set."""

from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from snnaudit.datasets.catalog import HELD_OUT, TRAIN, Catalog, part_name
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.spelling import is_image, key, plain_path
from snnaudit.datasets.splits import hold_out
from snnaudit.datasets.tables import SEPARATORS, parse_labels, read_file, to_text
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_DEPTH
from snnaudit.text import listed

ALL = "all"
# `check` finds the part that `train` held out by cutting it again, so these never change.
HELD_OUT_SHARE, HELD_OUT_SEED = 0.2, "held-out"


def take_part(catalog: Catalog, whole: Dataset, split: str) -> Dataset:
    """`whole` has the rows of `catalog`. `split` is `all`, a part's name or a list's path."""
    part = _cut(catalog, whole, split)
    if not len(part):
        raise SnnauditError(f"{catalog.name}: the part '{split}' has no images. Add more images.")
    spare = ~whole.table["image"].isin(part.table["image"]).to_numpy(bool)
    if TRAIN in catalog.parts:
        spare &= _rows_of(catalog, TRAIN)
    return replace(part, spare=whole.take(spare))


def _rows_of(catalog: Catalog, name: str) -> NDArray[np.bool_]:
    column = catalog.table["split"]
    spellings = [value for value in column.dropna().unique() if part_name(value) == name]
    return column.isin(spellings).to_numpy(bool)


def _cut(catalog: Catalog, whole: Dataset, split: str) -> Dataset:
    name, parts = part_name(split), catalog.parts
    if name == ALL:
        return whole
    if name == HELD_OUT and catalog.held_out:
        name = catalog.held_out
    if name in parts:
        part = whole.take(_rows_of(catalog, name)).described(split=name)
        stray = catalog.table["split"].isna().sum()
        note = f"Images of {catalog.name} left out because they are in no part: {stray:,}."
        return part.noting(note) if stray else part
    can_cut = not (catalog.held_out or TRAIN in parts)
    if can_cut and name in (TRAIN, HELD_OUT):
        rest, held = hold_out(whole, HELD_OUT_SHARE, seed=HELD_OUT_SEED)
        part, share = (rest, 1 - HELD_OUT_SHARE) if name == TRAIN else (held, HELD_OUT_SHARE)
        return part.described(split=f"{name} (a seeded {share:.0%})")
    if Path(split).is_file():
        return _listed(whole, Path(split))
    choices = dict.fromkeys([*parts, *([TRAIN, HELD_OUT] if can_cut else []), ALL])
    raise SnnauditError(
        f"{catalog.name}: has no part '{name if name != key(split) else split}'. "
        f"--split takes {listed(choices, 20)}, or a file that lists images."
    )


def _listed(whole: Dataset, path: Path) -> Dataset:
    """The images that a file lists, each by its path or by any unambiguous end of it."""
    rows_by_end: dict[str, list[int]] = {}
    for row, image in enumerate(whole.table["image"].tolist()):
        for end in _ends(image):
            rows_by_end.setdefault(end, []).append(row)
    exact = {image: row for row, image in enumerate(whole.table["image"].tolist())}
    rows = set()
    for name in _read_list(path):
        found = [exact[end] for end in _ends(name) if end in exact][:1] or rows_by_end.get(name, [])
        if len(found) != 1:
            cause = "fits several images of" if found else "is not in"
            raise SnnauditError(
                f"{path}: '{name}' {cause} {whole.info.name}. "
                f"List paths such as {whole.table['image'][0]}, one on each line."
            )
        rows.add(found[0])
    return whole.take(np.array(sorted(rows))).described(split=f"listed in {path.name}")


def _read_list(path: Path) -> list[str]:
    """One path on each line, under a header or not; or any label table."""
    content = read_file(path)
    lines = [line for line in to_text(content, path).splitlines() if not line.startswith("# ")]
    cells = [*filter(None, (line.strip().strip(f'"{SEPARATORS}') for line in lines))]
    if not any(map(is_image, cells)) or any(mark in cells[0] for mark in SEPARATORS):
        if len(cells) < 2:
            raise SnnauditError(f"{path}: lists no images. Put one path on each line.")
        return parse_labels(content, path)["image"].dropna().tolist()
    return [plain_path(cell) for cell in dropwhile(lambda cell: not is_image(cell), cells)]


def _ends(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))[-MAX_DEPTH:]]
