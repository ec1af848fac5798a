"""Predictions made elsewhere, such as on a real chip, read from the user's table."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from snnaudit.datasets.labels import check_groups, hashed
from snnaudit.datasets.spelling import (
    distinct,
    is_image,
    key,
    respell,
    strangers,
    value_key,
)
from snnaudit.datasets.tables import PATH_COLUMNS, read_table
from snnaudit.errors import SnnauditError
from snnaudit.fairness.predictions import tidy
from snnaudit.files import file_sha256
from snnaudit.limits import MAX_GROUPS, MAX_SUPPLIED_CLASSES, MAX_SUPPLIED_RUNS
from snnaudit.schema.data import COLUMNS, GATED_UNASKED, DatasetInfo
from snnaudit.schema.measures import CLEANED, FLOAT, ORIGINAL
from snnaudit.schema.model import ModelInfo, Setting
from snnaudit.schema.policy import Policy
from snnaudit.text import listed

RUN_DEFAULTS = {"dataset": "supplied data", "condition": ORIGINAL, "hardware": FLOAT}
REPORTED_UNASKED = ("ethnicity", "gender", "sex", "age")
IMAGE_COLUMNS = (*PATH_COLUMNS, "image_id", "sample", "sample_id", "id")


@dataclass(frozen=True)
class Supplied:
    """What `judge` needs."""

    predictions: pd.DataFrame
    model: ModelInfo
    datasets: tuple[DatasetInfo, ...]


def read_supplied_predictions(
    path: Path,
    *,
    target: str | None = None,
    attributes: Sequence[str] = (),
    identity: str | None = None,
    positive: str | None = None,
    policy: Policy | None = None,
) -> Supplied:
    """Read a table with the columns `prediction`, `label` (or `target`) and the attributes.

    The classes are the labels found. `policy` may name further attributes to read.
    """
    path = Path(path)
    found = read_table(path, required=("prediction",))
    if found.empty:
        raise SnnauditError(f"{path}: it has no rows under its header.")

    if target and key(target) == "prediction":
        raise SnnauditError(
            f"{path}: --target names the true classes, not the predicted ones. Name that column."
        )
    # Beside a column 'label', --target may only name the task, unless it looks like a slip.
    is_column = difflib.get_close_matches(key(target or ""), found.columns, cutoff=0.8)
    labelled_in = target if target and (is_column or "label" not in found) else "label"
    labels = _column(path, found, labelled_in, "--target")
    image = _image_column(found)
    model = _model(path, target, _classes(path, labels, found["prediction"]), positive, image)
    table = _runs(path, found, image)
    table["label"] = respell(labels, model.classes)
    table["prediction"] = respell(found["prediction"], model.classes)
    optional = found.reindex(columns=["hash", "tied", "problem"]).astype("string")
    table["hash"] = optional["hash"]
    table["tied"] = respell(optional["tied"], ["true", "1", "yes"]).notna()
    problems = respell(optional["problem"], ["unreadable"]).fillna("missing")
    table["problem"] = problems.where(table["prediction"].isna())
    if identity or "identity" in found:
        table["identity"] = hashed(_column(path, found, identity or "identity", "--identity"))

    given = [str(_column(path, found, name, "--attribute").name) for name in attributes]
    gated = given or [name for name in GATED_UNASKED if name in found]
    named = [key(name) for name in (policy or Policy()).named_attributes if key(name) in found]
    table = tidy(table.assign(**_attributes(path, found, [*gated, *named])))
    sets = table.groupby("dataset", observed=True, sort=False)
    infos = (_info(rows, model.target, gated, given, named) for _, rows in sets)
    return Supplied(table, model, tuple(infos))


def _image_column(found: pd.DataFrame) -> str | None:
    """By its name, or else by the file names in its first row."""
    paths = (name for name, cell in found.iloc[0].dropna().items() if is_image(cell))
    return next((name for name in (*IMAGE_COLUMNS, *map(str, paths)) if name in found), None)


def _column(path: Path, found: pd.DataFrame, name: str, option: str) -> pd.Series:
    if key(name) not in found:
        raise SnnauditError(
            f"{path}: no column '{name}'. It has {listed(found.columns, 20)}; "
            f"name one of them with {option}."
        )
    return found[key(name)]


def _attributes(path: Path, found: pd.DataFrame, asked: Sequence[str]) -> dict[str, pd.Series]:
    """The columns asked for, and the usual ones. Any other may be personal, and is left out."""
    if not asked:
        raise SnnauditError(
            f"{path}: name the column of groups to compare, with --attribute. "
            f"It has {listed(found.columns, 20)}."
        )
    columns = {}
    for name in dict.fromkeys([*asked, *GATED_UNASKED, *REPORTED_UNASKED]):
        if name in COLUMNS:
            raise SnnauditError(f"{path}: '{name}' cannot be an attribute. Name another column.")
        groups = distinct(found[name]) if name in found else ()
        if name in asked:
            check_groups(path, name, groups)
        if name in asked or 1 < len(groups) <= MAX_GROUPS:
            columns[name] = respell(found[name], groups)
    return columns


def _model(
    path: Path,
    target: str | None,
    classes: tuple[str, ...],
    positive: str | None,
    image: str | None,
) -> ModelInfo:
    matches = [name for name in classes if value_key(name) == value_key(positive or classes[-1])]
    if not matches:
        raise SnnauditError(
            f"{path}: --positive is '{positive}', but the classes are {listed(classes, 20)}."
        )
    return ModelInfo(
        name=path.name,
        sha256=file_sha256(path),
        format="supplied predictions",
        target=key(target or "label"),
        classes=classes,
        positive=matches[0],
        settings=(
            Setting(
                name="positive",
                value=matches[0],
                origin="given" if positive else "assumed",
                detail="" if positive else "the last class",
            ),
            Setting(
                name="image column",
                value=image,
                origin="read" if image else "assumed",
                detail="" if image else "each row is another image",
            ),
        ),
    )


def _classes(path: Path, labels: pd.Series, predictions: pd.Series) -> tuple[str, ...]:
    classes = distinct(labels)
    if not 2 <= len(classes) <= MAX_SUPPLIED_CLASSES:
        raise SnnauditError(
            f"{path}: '{labels.name}' must hold from 2 to {MAX_SUPPLIED_CLASSES} class names, "
            f"and it holds {len(classes):,}. Name the column of true classes with --target."
        )
    if unknown := strangers(predictions, classes):
        raise SnnauditError(
            f"{path}: the predictions include {listed(unknown, 20)}, but the labels are "
            f"{listed(classes, 20)}. Give both as class names, spelt alike, and leave a cell empty "
            "where there is no prediction."
        )
    # A slip of the hand would add a class, and so change what every metric means.
    shares = respell(labels, classes).value_counts(normalize=True)
    for name in strangers(pd.Series(classes), predictions.dropna().unique()):
        alike = difflib.get_close_matches(name, set(classes) - {name}, n=1, cutoff=0.75)
        if alike and shares[name] < shares[alike[0]] / 50:
            raise SnnauditError(
                f"{path}: the label '{name}' is rare, is never predicted and looks like "
                f"'{alike[0]}'. Correct it, or give the two classes names that are less alike."
            )
    return classes


def _runs(path: Path, found: pd.DataFrame, image: str | None) -> pd.DataFrame:
    """Each row's run and image."""
    table = pd.DataFrame(RUN_DEFAULTS, index=found.index)
    for name in RUN_DEFAULTS.keys() & set(found):
        table[name] = respell(found[name], [*distinct(found[name]), ORIGINAL, CLEANED, FLOAT])
    runs = len(table.drop_duplicates())
    if runs > MAX_SUPPLIED_RUNS:
        raise SnnauditError(
            f"{path}: its columns {listed(RUN_DEFAULTS)} name {runs:,} runs, and the limit is "
            f"{MAX_SUPPLIED_RUNS:,}. Rename any of them that means something else."
        )
    if image is None and runs > 1:
        raise SnnauditError(
            f"{path}: it holds several runs, so it needs a column 'image' to pair their rows."
        )
    table["image"] = found[image] if image else [f"row {n + 1}" for n in range(len(table))]
    for name, values in table.items():
        if values.isna().any():
            raise SnnauditError(
                f"{path}: data row {values.isna().argmax() + 1:,} has no {name}. "
                "Fill it in, or remove the row."
            )
    plain = (table["condition"] == ORIGINAL).groupby([table["dataset"], table["hardware"]]).any()
    if not plain.all():
        raise SnnauditError(
            f"{path}: {' on '.join(plain.idxmin())} has no rows with the condition '{ORIGINAL}'. "
            "Give that name to the predictions on unchanged inputs."
        )
    return table


def _info(
    rows: pd.DataFrame,
    target: str,
    gated: Sequence[str],
    given: Sequence[str],
    named: Sequence[str],
) -> DatasetInfo:
    """`given` are the attributes of `--attribute`, and `named` those of the policy."""
    name, asked = rows["dataset"].iloc[0], (*given, *named)
    filled = [column for column in rows if column not in COLUMNS and rows[column].notna().any()]
    # An empty column is missing evidence if the user asked for it, or if no other is gated.
    gated = [column for column in gated if column in (*filled, *asked)] or gated
    columns = [column for column in rows if column in (*filled, *asked, *gated)]
    pairs = {frozenset((a, b)): (a, b) for a in reversed(gated) for b in (target, *columns)}
    return DatasetInfo(
        name=name,
        origin="A table of predictions that the user supplied.",
        synthetic=name == "sketch",
        split="every row",
        target=target if rows["label"].notna().any() else None,
        groups={column: distinct(rows[column].astype("string")) for column in columns},
        gated=tuple(dict.fromkeys(gated)),
        gated_unasked=() if given else tuple(gated),
        intersections=tuple(pair for both, pair in pairs.items() if len(both) == 2),
        has_identities=bool(rows["identity"].notna().any()),
    )
