"""Which images an audit uses."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from snnaudit.datasets import layouts, registry
from snnaudit.datasets.catalog import HELD_OUT, TRAIN, Catalog
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.labels import Columns, Unsuitable, to_dataset
from snnaudit.datasets.layouts import sketch
from snnaudit.datasets.parts import take_part
from snnaudit.datasets.sources import Source, how_to_get, open_source
from snnaudit.datasets.spelling import key, strangers
from snnaudit.datasets.splits import sample
from snnaudit.datasets.unseen import (
    default_split,
    leave_out_seen,
    require_training_copy,
    same_set,
    trained_on,
)
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_CLASSES
from snnaudit.progress import SILENT, Progress
from snnaudit.schema.card import Card
from snnaudit.schema.data import SkippedDataset
from snnaudit.schema.policy import Policy
from snnaudit.text import listed


def select_for_audit(
    sources: Sequence[Source],
    *,
    card: Card,
    trained_by_us: bool = False,
    training_hashes: Collection[str] | None = None,
    split: str | None = None,
    limit: int | None = None,
    target: str | None = None,
    attributes: Sequence[str] = (),
    policy: Policy | None = None,
    identity: str | None = None,
    progress: Progress = SILENT,
) -> tuple[list[Dataset], list[SkippedDataset]]:
    """Open `sources`; with none, the sets that the card names and the registered ones that suit.

    `trained_by_us` says that `snnaudit train` wrote the card, so what it held out is known.
    The files with `training_hashes`, and the people in them, are left out before `limit` draws.
    The attributes that `policy` names for a set are read too, where it has them.
    """
    if len(card.classes) > MAX_CLASSES:
        raise SnnauditError(
            f"The card names {len(card.classes):,} classes, and the limit for an audit is "
            f"{MAX_CLASSES:,}."
        )
    named = Columns(target, tuple(attributes), identity)
    candidates, skipped = (sources, []) if sources else _candidates(card)
    opened = [
        open_source(source, named, card, by_name=not sources)
        for source in dict.fromkeys(candidates)
    ]
    datasets: list[Dataset] = []
    for catalog, columns in opened:
        if catalog.is_known and any(not other.is_known for other, _ in opened):
            columns = columns.within(catalog)  # the others are meant for the user's tables
        title = _free_name(catalog.name, datasets)
        columns = replace(columns, optional=_named_by(policy or Policy(), title))
        try:
            whole = _labelled(catalog, columns, card, need_target=not sources)
        except Unsuitable as error:
            if sources or trained_on(card, catalog):
                raise
            skipped.append(SkippedDataset(name=catalog.name, reason=error.reason))
            continue
        name = split or default_split(catalog, card, trained_by_us)
        part = take_part(catalog, whole, name)
        # `train` cannot reach sketch's held-out faces, so they need not be drawn and hashed.
        if training_hashes and not (catalog.synthetic and name == HELD_OUT):
            if not split and name == HELD_OUT and not (catalog.held_out or catalog.identity):
                require_training_copy(part, training_hashes)
            part = leave_out_seen(part, whole, training_hashes)
        elif len(part) == len(whole) and TRAIN in catalog.parts:
            part = part.noting(f"The audited images of {catalog.name} include its training part.")
        datasets.append(sample(part, limit).described(name=title))
    if not datasets:
        raise SnnauditError(_nothing_to_audit(card, skipped))
    for name in attributes:
        if not any(key(name) in dataset.info.gated for dataset in datasets):
            raise SnnauditError(
                f"{listed(dataset.info.name for dataset in datasets)}: no column '{name}' for "
                "--attribute. Correct the name, or pass the set that has it with --data."
            )
    for dataset in skipped:
        progress.say(f"Skipped {dataset.name}: {dataset.reason}")
    return datasets, skipped


def _candidates(card: Card) -> tuple[Sequence[Source], list[SkippedDataset]]:
    registered = registry.registered_names()
    sources = [name for name in card.trained_on or () if sketch.is_sketch(name)][:1]
    skipped = []
    for name in card.trained_on or ():
        name = next((n for n in (*registered, *layouts.KNOWN) if same_set(name, n)), name)
        if name in registered:
            sources.append(name)
        elif not sketch.is_sketch(name):
            skipped.append(SkippedDataset(name=name, reason=f"not registered. {how_to_get(name)}"))
    return [*sources, *registered], skipped


def _labelled(catalog: Catalog, columns: Columns, card: Card, *, need_target: bool) -> Dataset:
    if not columns.attributes and not catalog.gated:
        by_policy = tuple(name for name in columns.optional if key(name) in catalog.table)
        if not by_policy:
            raise Unsuitable(
                catalog.name,
                "name the column of groups to compare with --attribute.",
                f"It has {listed(catalog.table.columns.drop('image'), 20)}.",
            )
        columns = replace(columns, attributes=by_policy)
    if columns.target or key(card.target) in catalog.table:
        columns = replace(columns, target=columns.target or card.target)
        return to_dataset(catalog, columns, card.classes)
    lack = f"has no '{card.target}' labels"
    for name, column in catalog.table.drop(columns="image").items():
        if column.nunique() > 1 and not strangers(column, card.classes):
            advice = f"but '{name}' holds the card's classes. Pass --target {name}"
            raise Unsuitable(catalog.name, f"{lack}, {advice}")
    if need_target:
        advice = f"To see how its predictions flip, pass --data {catalog.name}"
        raise Unsuitable(catalog.name, f"{lack}. {advice}")
    return to_dataset(catalog, columns, card.classes)


def _named_by(policy: Policy, name: str) -> tuple[str, ...]:
    rules = [rule for rule in policy.rules if key(rule.dataset or name) == key(name)]
    return tuple(policy.model_copy(update={"rules": rules}).named_attributes)


def _free_name(name: str, others: Sequence[Dataset]) -> str:
    taken = {other.info.name for other in others}
    names = [name, *(f"{name}-{number}" for number in range(2, len(others) + 2))]
    return next(name for name in names if name not in taken)


def _nothing_to_audit(card: Card, skipped: Sequence[SkippedDataset]) -> str:
    reasons = [f"{dataset.name}: {dataset.reason}" for dataset in skipped]
    if not any(dataset.name == "fairface" for dataset in skipped):
        suits = key(card.target) in layouts.fairface.GROUPS
        reasons.append(how_to_get("fairface" if suits else "NAME"))
    return "\n".join([f"No data set to audit '{card.target}' on. Pass --data PATH.", *reasons])
