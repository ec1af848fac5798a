"""`sketch`: drawn faces that need no download, with a dial for planted bias."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from snnaudit.datasets.catalog import HELD_OUT, TRAIN, Catalog
from snnaudit.datasets.drawing import SIDE, SKIN, draw_faces
from snnaudit.datasets.stores import Contents, Store
from snnaudit.errors import SnnauditError

NAME = "sketch"
ORIGIN = "Synthetic faces drawn by snnaudit. They say nothing about real people."
CLASSES = ("neutral", "smiling")
TONES = tuple(SKIN)
IMAGES = {TRAIN: 8000, HELD_OUT: 2400}
_CHUNK = 64
_PPM_HEADER = f"P6 {SIDE} {SIDE} 255\n".encode()


class _Drawings(Store):
    def __init__(self, table: pd.DataFrame) -> None:
        faces = zip(table["skin_tone"].tolist(), table["smiling"].tolist(), strict=True)
        self._faces = dict(zip(table["image"].tolist(), faces, strict=True))

    def holds(self, name: str) -> bool:
        return name in self._faces

    def read(self, names: Sequence[str]) -> Contents:
        for start in range(0, len(names), _CHUNK):
            chunk = names[start : start + _CHUNK]
            tones, labels = zip(*(self._faces[name] for name in chunk), strict=True)
            faces = draw_faces(chunk, tones, [label == "smiling" for label in labels])
            yield from enumerate((_PPM_HEADER + face.tobytes() for face in faces), start)


def is_sketch(source: str) -> bool:
    return source.partition(":")[0].strip().casefold() == NAME


def catalog(source: str) -> Catalog:
    """Open `sketch`, or `sketch:leak=L` for a correlation L of tone and smile in training."""
    leak = _leak(source)
    table = pd.concat([_part(TRAIN, leak), _part(HELD_OUT, 0)], ignore_index=True)
    planted = (
        f"Planted bias: in the training part of sketch, skin tone leaks the label (leak {leak:g}): "
        f"{(1 + leak) / 2:.1%} of light and medium faces smile, and {(1 - leak) / 2:.1%} of brown "
        "and dark ones."
    )
    return Catalog(
        name=NAME,
        origin=ORIGIN,
        store=_Drawings(table),
        table=table,
        is_known=True,
        groups={"skin_tone": TONES, "smiling": CLASSES},
        target="smiling",
        gated=("skin_tone",),
        synthetic=True,
        notes=(planted,) if leak else (),
    )


def _leak(source: str) -> float:
    found = re.fullmatch(r"sketch(?::leak=(\d*\.?\d+))?", source.casefold().replace(" ", ""))
    if not found or float(found[1] or 0) > 1:
        raise SnnauditError(f"{source}: write sketch, or sketch:leak=L with L from 0 to 1.")
    return float(found[1] or 0)


def _part(split: str, leak: float) -> pd.DataFrame:
    turn, tone = np.divmod(np.arange(IMAGES[split]), len(TONES))
    # Per thousand, and spread evenly over the turns, so that the shares are exact.
    share = 500 + round(500 * leak) * np.where(tone < len(TONES) // 2, 1, -1)
    smiling = (turn + 1) * share // 1000 - turn * share // 1000
    columns = {
        "image": [f"{split}/{number}.ppm" for number in range(IMAGES[split])],
        "smiling": np.array(CLASSES)[smiling],
        "skin_tone": np.array(TONES)[tone],
        "split": split,
    }
    return pd.DataFrame(columns, dtype="string")
