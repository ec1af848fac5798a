"""The faces that `--gallery` shows: a seeded choice of misjudged and flipped images."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from snnaudit.report.view import DatasetView, dataset_views
from snnaudit.schema.measures import CLEANED, FLOAT, ORIGINAL
from snnaudit.schema.result import Result

MOST_OF_A_KIND = 28
LONGEST_SIDE = 80

Pixels = Callable[[str, str, str], np.ndarray]
"""From a data set, an image's name and a condition to the uint8 [H, W, 3] that the model saw."""


@dataclass(frozen=True)
class GalleryImage:
    pixels: np.ndarray
    dataset: str
    group: str
    condition: str
    hardware: str
    label: str | None
    prediction: str
    original_prediction: str
    """For the unaltered image in float. It differs from `prediction` where the image flipped."""
    original_pixels: np.ndarray | None = None
    """The unaltered image, where a condition changed it."""

    @property
    def flipped(self) -> bool:
        return self.prediction != self.original_prediction

    @property
    def sources(self) -> list[str]:
        pictures = (self.original_pixels, self.pixels)
        return [_data_url(pixels) for pixels in pictures if pixels is not None]


def pick_gallery(
    result: Result, predictions: pd.DataFrame, pixels: Pixels, *, seed: int = 0
) -> list[GalleryImage]:
    """Draw evenly from each data set's groups, so that no group stands for the errors."""
    views = [view for view in dataset_views(result) if view.leading]
    most = max(MOST_OF_A_KIND // len(views), 1)
    picked = [
        row
        for view in views
        for rows in _candidates(view, predictions)
        for row in _spread(rows, most, seed).itertuples()
    ]
    return [
        GalleryImage(
            pixels=pixels(row.dataset, row.image, row.condition),
            dataset=row.dataset,
            group=row.group,
            condition=row.condition,
            hardware=row.hardware,
            label=None if pd.isna(row.label) else row.label,
            prediction=row.prediction,
            original_prediction=row.before,
            original_pixels=(
                None if row.condition == ORIGINAL else pixels(row.dataset, row.image, ORIGINAL)
            ),
        )
        for row in picked
    ]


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


def _spread(rows: pd.DataFrame, most: int, seed: int) -> pd.DataFrame:
    shuffled = rows.sort_values(["image", "condition", "hardware"]).sample(
        frac=1, random_state=seed
    )
    shuffled = shuffled.drop_duplicates("image")
    turns = shuffled.assign(turn=shuffled.groupby("group").cumcount())
    return turns.sort_values("turn", kind="stable").head(most).sort_values("group", kind="stable")


def _data_url(pixels: np.ndarray) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
