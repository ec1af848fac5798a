"""Chooses a catalog's target, attributes and identities, and spells their values one way."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.spelling import distinct, key, respell, strangers, value_key
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_GROUPS
from snnaudit.schema.data import COLUMNS, DatasetInfo
from snnaudit.text import listed

RESERVED = (*COLUMNS, "removed")


class Unsuitable(SnnauditError):
    """A sound data set that does not suit this model."""

    def __init__(self, name: str, reason: str, details: str = "") -> None:
        """`reason` may reach a report. `details` may quote the user's cells, so they never do."""
        super().__init__(f"{name}: {reason} {details}".rstrip())
        self.reason = reason


@dataclass(frozen=True)
class Columns:
    """The columns that a user named."""

    target: str | None = None
    attributes: tuple[str, ...] = ()
    identity: str | None = None
    optional: tuple[str, ...] = ()
    """Further attributes, to be read from each set that has them."""

    def over(self, defaults: "Columns") -> "Columns":
        return Columns(
            self.target or defaults.target,
            self.attributes or defaults.attributes,
            self.identity or defaults.identity,
        )

    def within(self, catalog: Catalog) -> "Columns":
        target = self.target if key(self.target or "") in catalog.groups else None
        return Columns(target, tuple(n for n in self.attributes if key(n) in catalog.table))


def to_dataset(catalog: Catalog, columns: Columns, classes: Sequence[str] | None = None) -> Dataset:
    """Label every row of `catalog`. With `classes`, labels must be those, and take their form."""
    target = columns.target and _column(catalog, columns.target, "--target")
    identity = columns.identity or catalog.identity
    named = [_column(catalog, name, "--attribute") for name in columns.attributes]
    gated = list(dict.fromkeys([*catalog.gated, *named]))
    optional = [name for name in map(key, columns.optional) if name in catalog.table]
    others = [name for name in (*catalog.groups, *optional) if name not in (target, *gated)]

    nulls = pd.Series(pd.NA, catalog.table.index, "string")
    table = pd.DataFrame({"image": catalog.table["image"], "label": nulls, "identity": nulls})
    if target:
        classes = tuple(classes or _values(catalog, target))
        table["label"] = _labels(catalog, target, classes)
    if identity:
        table["identity"] = hashed(catalog.table[_column(catalog, identity, "--identity")])
    groups = {name: _groups(catalog, name) for name in (*gated, *others)}
    for name, values in groups.items():
        table[name] = respell(catalog.table[name], values)

    partners = [name for name in (target, *groups) if name]
    pairs = [(a, b) for at, a in enumerate(gated) for b in partners if b not in gated[: at + 1]]
    info = DatasetInfo(
        name=catalog.name,
        origin=catalog.origin,
        synthetic=catalog.synthetic,
        split="all",
        target=target or None,
        groups=groups,
        gated=tuple(gated),
        gated_unasked=tuple(name for name in gated if name not in named),
        intersections=tuple(dict.fromkeys(pairs)),
        has_identities=bool(table["identity"].notna().any()),
        notes=catalog.notes,
    )
    return Dataset(info, table.reset_index(drop=True), catalog.store, tuple(classes or ()))


def _column(catalog: Catalog, name: str, option: str) -> str:
    if key(name) not in catalog.table:
        columns = listed(catalog.table.columns.drop("image"), 20)
        raise SnnauditError(f"{catalog.name}: no column '{name}' for {option}. It has {columns}.")
    return key(name)


def _values(catalog: Catalog, column: str) -> tuple[str, ...]:
    return catalog.groups.get(column) or distinct(catalog.table[column])


def _labels(catalog: Catalog, target: str, classes: Sequence[str]) -> pd.Series:
    labels = respell(catalog.table[target], classes)
    if not (unknown := strangers(catalog.table[target], classes)):
        return labels
    known = listed(classes, 20)
    reason = f"'{target}' has labels that are not among the card's classes ({known})."
    # A table with every class is meant for this model, so a slip must not get it skipped.
    if not catalog.is_known and labels.nunique() == len(classes):
        raise SnnauditError(
            f"{catalog.name}: {reason} Correct or empty these: {listed(unknown, 20)}."
        )
    raise Unsuitable(
        catalog.name,
        reason,
        f"It has {listed(unknown, 20)}. Labels are matched by name: spell the card's classes as "
        "the data does, in the order of the model's outputs.",
    )


def _groups(catalog: Catalog, attribute: str) -> tuple[str, ...]:
    if attribute in RESERVED:
        raise SnnauditError(
            f"{catalog.name}: an attribute cannot be named '{attribute}'. Rename the column."
        )
    groups = _values(catalog, attribute)
    check_groups(catalog.name, attribute, groups)
    return groups


def check_groups(source: object, attribute: str, groups: Sequence[str]) -> None:
    if len(groups) > MAX_GROUPS:
        raise SnnauditError(
            f"{source}: '{attribute}' has {len(groups):,} values, and the limit for an "
            f"attribute is {MAX_GROUPS}. Put them into bands."
        )


def hashed(identities: pd.Series) -> pd.Series:
    def digest(identity: str) -> str:
        return hashlib.sha256(value_key(identity).encode(errors="replace")).hexdigest()[:16]

    return identities.map(digest, na_action="ignore").astype("string")
