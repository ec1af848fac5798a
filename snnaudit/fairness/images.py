"""One data set's rows of the predictions table, as integer arrays with an entry per image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from snnaudit.errors import SnnauditError
from snnaudit.fairness.outcomes import UNKNOWN, Answers
from snnaudit.fairness.tally import Grouping
from snnaudit.schema.data import COLUMNS, DatasetInfo
from snnaudit.schema.measures import CLEANED, FLOAT, ORIGINAL, Metric, RunKey

MAX_GROUPS = 250
_BARE_CODES = {"0", "1", "false", "true", "no", "yes"}


class Images:
    """What is known of a data set before any model runs. `table` has a row for each image."""

    def __init__(
        self, table: pd.DataFrame, info: DatasetInfo, classes: Sequence[str], positive: str
    ):
        self.table, self.info = table, info
        self.classes, self.positive = tuple(classes), list(classes).index(positive)
        self.label = self.class_codes(self.column("label"))
        self.people = _people(self.column("identity"), self.column("hash"))
        self.everyone = Grouping(("all",), np.zeros(len(table), int), self.people)
        self.by_label = Grouping(self.classes, self.label, self.people)
        self.groupings = {attribute: self._grouping(attribute) for attribute in info.groups}
        self.label_is_group = {name for name in info.groups if self._is_label(name)}

    def column(self, name: str) -> pd.Series:
        return self.table.get(name, pd.Series(None, index=self.table.index, dtype=object))

    def class_codes(self, column: pd.Series) -> np.ndarray:
        codes = _codes(column, self.classes)
        strange = column[(codes == UNKNOWN) & column.notna()]
        if len(strange):
            raise SnnauditError(
                f"{self.info.name}: the {column.name} '{strange.iloc[0]}' is none of the model's "
                f"classes ({', '.join(self.classes)})."
            )
        return codes

    def applies(self, metric: Metric, attribute: str) -> bool:
        """Whether a metric can exist for the task at all."""
        if self.info.target is None:
            return metric == "statistical_parity"
        return metric == "accuracy" or attribute not in self.label_is_group

    def targets(self, metric: Metric) -> Sequence[int]:
        """The classes that take a turn as the positive one."""
        if metric == "accuracy" or len(self.classes) == 2:
            return (self.positive,)
        return range(len(self.classes))

    def _grouping(self, attribute: str) -> Grouping:
        if attribute in COLUMNS:
            raise SnnauditError(
                f"{self.info.name}: an attribute cannot be called '{attribute}'. Rename the column."
            )
        column, expected = self.column(attribute), self.info.groups[attribute]
        names = (*expected, *sorted(set(column.dropna().unique()) - set(expected)))
        if len(names) > MAX_GROUPS:
            raise SnnauditError(
                f"{self.info.name}: '{attribute}' has {len(names):,} groups, and the limit is "
                f"{MAX_GROUPS}. Put its values into bands."
            )
        return Grouping(names, _codes(column, names), self.people)

    def _is_label(self, attribute: str) -> bool:
        """Go by names. Groups that merely coincide with the labels are a confounded data set."""
        if self.info.target is None:
            return False
        if attribute.casefold() == self.info.target.casefold():
            return True
        grouping = self.groupings[attribute]
        both = (grouping.codes != UNKNOWN) & (self.label != UNKNOWN)
        cells = np.argwhere(grouping.table(both, self.label, len(self.classes)))
        pairs = [(grouping.names[g].casefold(), self.classes[c].casefold()) for g, c in cells]
        return bool(pairs) and all(a == b and a not in _BARE_CODES for a, b in pairs)


@dataclass(frozen=True)
class Audited:
    """A data set with the model's answers in each of its runs."""

    images: Images
    runs: dict[RunKey, Answers]

    def reference(self, key: RunKey, of: str) -> RunKey | None:
        """The run that shows the effect of `key`'s condition or hardware; it may not exist."""
        if of == "hardware":
            return None if key.hardware == FLOAT else key.model_copy(update={of: FLOAT})
        perturbed = key.condition not in (ORIGINAL, CLEANED)
        return key.model_copy(update={of: ORIGINAL}) if perturbed else None


def encode(
    predictions: pd.DataFrame, info: DatasetInfo, classes: Sequence[str], positive: str
) -> Audited:
    """Encode one data set of a tidy table. An image that a run leaves out counts as missing."""
    rows = predictions[predictions["dataset"] == info.name]
    if rows.empty:
        raise SnnauditError(f"{info.name}: the predictions have no row for this data set.")
    if rows[["image", "condition", "hardware"]].isna().any(axis=None):
        raise SnnauditError(f"{info.name}: a prediction lacks its image, condition or hardware.")
    place = pd.factorize(rows["image"])[0]
    first = np.unique(place, return_index=True)[1]
    images = Images(rows.iloc[first], info, classes, positive)
    for name in ("label", "identity", *(name for name in info.groups if name in rows)):
        codes = rows[name].cat.codes.to_numpy()
        differing = rows["image"][codes != codes[first][place]]
        if len(differing):
            raise SnnauditError(
                f"{info.name}: the rows of image '{differing.iloc[0]}' disagree on its {name}."
            )
    predicted = images.class_codes(rows["prediction"])
    predicted[rows["problem"].notna().to_numpy()] = UNKNOWN
    tied = rows["tied"].to_numpy() & (predicted != UNKNOWN)
    unreadable = (rows["problem"] == "unreadable").to_numpy()

    runs = {}
    parts = rows.groupby(["condition", "hardware"], observed=True).indices
    for (condition, hardware), part in sorted(parts.items(), key=lambda item: item[1][0]):
        repeats = np.bincount(place[part], minlength=len(first))
        if repeats.max() > 1:
            raise SnnauditError(
                f"{info.name}: image '{images.table['image'].iloc[repeats.argmax()]}' has several "
                f"predictions for {condition} on {hardware}. Keep one row for each image and run."
            )
        row = np.zeros(len(first), int)
        row[place[part]] = part
        present = repeats > 0
        runs[RunKey(dataset=info.name, condition=condition, hardware=hardware)] = Answers(
            listed=present | (condition != CLEANED),
            label=images.label,
            prediction=np.where(present, predicted[row], UNKNOWN),
            tied=present & tied[row],
            unreadable=present & unreadable[row],
        )
    return Audited(images, runs)


def _codes(column: pd.Series, names: Sequence[str]) -> np.ndarray:
    return column.astype("category").cat.set_categories(names).cat.codes.to_numpy(np.int16, True)


def _people(identity: pd.Series, content: pd.Series) -> np.ndarray | None:
    """Number the independent cases: a person, else a file's content. None if all images are."""
    count = len(identity)
    codes = np.stack([pd.factorize(column)[0] for column in (identity, content)])
    # Each image is linked to its person and to its content, and a chain of links is one case.
    kinds, rows = np.nonzero(codes >= 0)
    ends = (rows, (1 + kinds) * count + codes[kinds, rows])
    links = coo_matrix((np.ones(len(rows), bool), ends), shape=(3 * count + 1,) * 2)
    people = pd.factorize(connected_components(links, directed=False)[1][:count])[0]
    return people if count and people.max() + 1 < count else None
