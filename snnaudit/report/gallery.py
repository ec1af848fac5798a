"""The faces that `--gallery` shows: a seeded choice of misjudged and flipped images."""

import base64
import html
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from snnaudit.report.view import DatasetView, dataset_views
from snnaudit.report.wording import run_name
from snnaudit.schema.measures import CLEANED, FLOAT, ORIGINAL
from snnaudit.schema.result import Result

MOST_OF_A_KIND = 28
LONGEST_SIDE = 80

Pixels = Callable[[str, str, str], np.ndarray]
"""From a data set, an image's name and a condition to the uint8 [H, W, 3] that the model saw."""

# Released pages hold this markup, so templates/sections/gallery.html must keep to it.
_FLIPPED_HEADING = "<h3>Flipped by a condition or a chip</h3>"
_SOURCE = r"data:image/jpeg;base64,[\w+/=]+"
_FACE = re.compile(
    rf'<li>((?:<img src="{_SOURCE}" alt="[^"<]*">)+)\s*'
    r"<b>([^<]*)</b>([^<]*)<small>([^<]*)</small></li>"
)


@dataclass(frozen=True)
class GalleryImage:
    flipped: bool
    """By a condition or a chip. Otherwise the unaltered image was misjudged in float."""
    sources: tuple[str, ...]
    """Data URLs: the unaltered image, then the altered one where a condition changed it."""
    group: str
    answer: str
    note: str
    """The run and the label."""


def pick_gallery(result: Result, predictions: pd.DataFrame, pixels: Pixels) -> list[GalleryImage]:
    """Draw evenly from each data set's groups, so that no group stands for the errors."""
    views = [view for view in dataset_views(result) if view.leading]
    most = max(MOST_OF_A_KIND // len(views), 1)
    return [
        _captioned(row, pixels)
        for view in views
        for rows in _candidates(view, predictions)
        for row in _spread(rows, most).itertuples()
    ]


def read_gallery(folder: Path, result: Result) -> list[GalleryImage]:
    """The faces on this audit's page. No other file holds them, and only the model can again."""
    path = folder / "report.html"
    page = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    if result.provenance.predictions_sha256 not in page:
        return []
    misjudged, _, flipped = page.partition(_FLIPPED_HEADING)
    return [
        GalleryImage(
            is_flipped,
            tuple(re.findall(_SOURCE, pictures)),
            *(html.unescape(text.strip()) for text in caption),
        )
        for is_flipped, part in ((False, misjudged), (True, flipped))
        for pictures, *caption in _FACE.findall(part)
    ]


def _captioned(row: Any, pixels: Pixels) -> GalleryImage:
    flipped = row.prediction != row.before
    conditions = dict.fromkeys((ORIGINAL, row.condition))
    return GalleryImage(
        flipped=flipped,
        sources=tuple(_data_url(pixels(row.dataset, row.image, one)) for one in conditions),
        group=row.group,
        answer=f"{row.before} → {row.prediction}" if flipped else f"taken for {row.prediction}",
        note=run_name(row) + ("" if pd.isna(row.label) else f"; labelled {row.label}"),
    )


def _candidates(view: DatasetView, predictions: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The misjudged rows, and those that one condition or one chip alone has flipped."""
    columns = ["dataset", "image", "condition", "hardware", "label", "prediction"]
    rows = predictions[columns].assign(group=predictions[view.leading[0]])
    rows = rows[(rows.dataset == view.name) & (rows.condition != CLEANED)]
    rows = rows.dropna(subset=["prediction", "group"])
    unaltered, in_float = rows.condition == ORIGINAL, rows.hardware == FLOAT
    plain = rows[unaltered & in_float].astype(object)
    plain = plain.assign(before=plain.prediction)
    changed = rows[unaltered ^ in_float].astype(object).merge(plain[["image", "before"]])
    return (
        plain[plain.label.notna() & (plain.label != plain.prediction)],
        changed[changed.prediction != changed.before],
    )


def _spread(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    shuffled = rows.sort_values(["image", "condition", "hardware"]).sample(frac=1, random_state=0)
    shuffled = shuffled.drop_duplicates("image")
    turns = shuffled.assign(turn=shuffled.groupby("group").cumcount())
    return turns.sort_values("turn", kind="stable").head(most).sort_values("group", kind="stable")


def _data_url(pixels: np.ndarray) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
