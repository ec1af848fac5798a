"""Lines an earlier audit up with this one, image by image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from snnaudit.datasets.spelling import distinct, respell
from snnaudit.errors import SnnauditError
from snnaudit.fairness.images import Images, encode
from snnaudit.fairness.outcomes import Answers
from snnaudit.schema.data import DatasetInfo
from snnaudit.schema.measures import RunKey
from snnaudit.schema.result import Baseline, Result
from snnaudit.text import counted, listed


@dataclass(frozen=True)
class Audit:
    """A finished audit, as read from its folder."""

    result: Result
    predictions: pd.DataFrame
    folder: Path

    def as_baseline(self) -> Baseline:
        return Baseline(
            folder=str(self.folder),
            model=self.result.model.name,
            model_sha256=self.result.model.sha256,
            predictions_sha256=self.result.provenance.predictions_sha256,
        )

    def require_same_images(self, samples: pd.DataFrame, info: DatasetInfo) -> None:
        """Refuse other images or labels. `samples` has a row per image, and may lack hashes."""
        self._require_dataset(info.name)
        rows = self.predictions[self.predictions["dataset"] == info.name]
        old, new = (
            table.drop_duplicates("image")
            .reindex(columns=["image", "label", "hash", *info.groups])
            .astype("string")
            .set_index("image")
            for table in (rows, samples)
        )
        if len(odd := old.index.symmetric_difference(new.index)):
            raise self._refusal(f"only one of them has {_some(odd)}, in {info.name}")
        old = old.loc[new.index]
        if len(odd := new.index[(old["hash"] != new["hash"]).fillna(False)]):
            raise self._refusal(f"the contents differ for {_some(odd)}, in {info.name}")
        if len(odd := new.index[old["label"].fillna("") != new["label"].fillna("")]):
            raise self._refusal(f"the labels differ for {_some(odd)}, in {info.name}")
        # With no content to go by, another group is the only sign that rows are paired wrongly.
        supplied = "hash" in samples and (old["hash"].isna().all() or new["hash"].isna().all())
        for name in info.groups if supplied else ():
            groups = distinct(pd.concat([old[name], new[name]]))
            moved = respell(old[name], groups) != respell(new[name], groups)
            if len(odd := new.index[moved.fillna(False)]):
                raise self._refusal(f"the {name} differs for {_some(odd)}, in {info.name}")

    def answers(self, audited: list[Images]) -> dict[RunKey, Answers]:
        """The baseline's runs, with their images and classes in this audit's order."""
        names = {images.info.name for images in audited}
        if extra := [info.name for info in self.result.datasets if info.name not in names]:
            raise self._refusal(f"only the baseline has {listed(extra)}")
        runs: dict[RunKey, Answers] = {}
        for images in audited:
            if set(images.classes) != set(self.result.model.classes):
                raise SnnauditError(
                    f"{self.folder}: its model's classes ({listed(self.result.model.classes)}) "
                    f"are not this one's ({listed(images.classes)}), so they cannot be compared."
                )
            self.require_same_images(images.table, images.info)
            positive = images.classes[images.positive]
            old = encode(self.predictions, images.info, images.classes, positive)
            names_before = pd.Index(np.asarray(old.images.table["image"]))
            order = names_before.get_indexer(np.asarray(images.table["image"]))
            runs |= {key: run.reordered(order) for key, run in old.runs.items()}
        return runs

    def _require_dataset(self, name: str) -> None:
        names = [info.name for info in self.result.datasets]
        if name not in names:
            raise self._refusal(f"the baseline has {listed(names)}, and not {name}")

    def _refusal(self, cause: str) -> SnnauditError:
        step = (
            "Give both tables the same images, each named in a column 'image'."
            if self.result.provenance.supplied
            else "Audit both models with the same --data, --split and --limit."
        )
        return SnnauditError(
            f"{self.folder}: the two audits are of different images: {cause}. {step}"
        )


def _some(images: pd.Index) -> str:
    return f"{counted(len(images), 'image')}, such as '{images[0]}'"
