"""Which images an audit uses."""

import re
from collections.abc import Sequence
from dataclasses import replace

from snnaudit.datasets import layouts, registry
from snnaudit.datasets.catalog import HELD_OUT, TRAIN, Catalog
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.labels import Columns, Unsuitable, to_dataset
from snnaudit.datasets.layouts import sketch
from snnaudit.datasets.parts import ALL, take_part
from snnaudit.datasets.sources import Source, how_to_get, open_source
from snnaudit.datasets.spelling import key, listing, strangers
from snnaudit.datasets.splits import sample
from snnaudit.errors import SnnauditError
from snnaudit.progress import SILENT, Progress
from snnaudit.schema.card import Card
from snnaudit.schema.data import SkippedDataset

ALIASES = {"utkface": ("utk",), "demogpairs": ("demog",), "rfw": ("rfw", "racialfaces")}


def select_for_audit(
    sources: Sequence[Source],
    *,
    card: Card,
    trained_by_us: bool = False,
    split: str | None = None,
    limit: int | None = None,
    target: str | None = None,
    attributes: Sequence[str] = (),
    identity: str | None = None,
    progress: Progress = SILENT,
) -> tuple[list[Dataset], list[SkippedDataset]]:
    """Open `sources`; with none, the sets that the card names and the registered ones that suit.

    `trained_by_us` says that `snnaudit train` wrote the card, so what it held out is known.
    """
    named = Columns(target, tuple(attributes), identity)
    candidates, skipped = (sources, []) if sources else _candidates(card)
    opened = [open_source(source, named, card) for source in dict.fromkeys(candidates)]
    datasets: list[Dataset] = []
    for catalog, columns in opened:
        if catalog.is_known and any(not other.is_known for other, _ in opened):
            columns = columns.within(catalog)  # the others are meant for the user's tables
        try:
            whole = _labelled(catalog, columns, card, need_target=not sources)
        except Unsuitable as error:
            if sources or _trained_on(card, catalog):
                raise
            reason = str(error).removeprefix(f"{catalog.name}: ")
            skipped.append(SkippedDataset(name=catalog.name, reason=reason))
            continue
        part = take_part(catalog, whole, split or _default_split(catalog, card, trained_by_us))
        if len(part) == len(whole) and TRAIN in catalog.parts:
            part = part.noting(f"The audited images of {catalog.name} include its training part.")
        datasets.append(_named_apart(sample(part, limit), datasets))
    if not datasets:
        raise SnnauditError(_nothing_to_audit(card, skipped))
    for dataset in skipped:
        progress.say(f"Skipped {dataset.name}: {dataset.reason}")
    return datasets, skipped


def _candidates(card: Card) -> tuple[Sequence[Source], list[SkippedDataset]]:
    registered = registry.registered_names()
    sources = [name for name in card.trained_on or () if sketch.is_sketch(name)][:1]
    skipped = []
    for name in card.trained_on or ():
        name = next((n for n in (*registered, *layouts.KNOWN) if _same_set(name, n)), name)
        if name in registered:
            sources.append(name)
        elif not sketch.is_sketch(name):
            skipped.append(SkippedDataset(name=name, reason=f"not registered. {how_to_get(name)}"))
    return [*sources, *registered], skipped


def _labelled(catalog: Catalog, columns: Columns, card: Card, *, need_target: bool) -> Dataset:
    if not columns.attributes and not catalog.gated:
        raise Unsuitable(
            f"{catalog.name}: name the column of groups to compare with --attribute. "
            f"It has {listing(catalog.table.columns.drop('image'), 20)}."
        )
    if columns.target or key(card.target) in catalog.table:
        columns = replace(columns, target=columns.target or card.target)
        return to_dataset(catalog, columns, card.classes)
    lack = f"{catalog.name}: has no '{card.target}' labels"
    for name, column in catalog.table.drop(columns="image").items():
        if column.nunique() > 1 and not strangers(column, card.classes):
            raise Unsuitable(f"{lack}, but '{name}' holds the card's classes. Pass --target {name}")
    if need_target:
        raise Unsuitable(f"{lack}. To see how its predictions flip, pass --data {catalog.name}")
    return to_dataset(catalog, columns, card.classes)


def _default_split(catalog: Catalog, card: Card, trained_by_us: bool) -> str:
    if catalog.held_out:
        return HELD_OUT
    seen = _trained_on(card, catalog)
    if not catalog.is_known and (trained_by_us or not seen):
        return ALL  # the images that our own checkpoint saw are then left out by their hashes
    if seen and trained_by_us:
        return HELD_OUT
    if card.trained_on is not None and not seen:
        return ALL
    choices = "list the held-out images with --split FILE, or audit every image with --split all."
    if seen:
        raise SnnauditError(
            f"{catalog.name}: the card says that the model was trained on this set, which has no "
            f"official split. Either {choices}"
        )
    raise SnnauditError(
        f"{catalog.name}: this set has no official split, so the model may have seen any of it. "
        f"Name the model's training sets in the card (trained_on = [...]), {choices}"
    )


def _trained_on(card: Card, catalog: Catalog) -> bool:
    """Errs towards yes: "UTK-Face (aligned)" names utkface."""
    names = card.trained_on or ()
    if catalog.is_known:
        aliases = ALIASES.get(catalog.name, (catalog.name,))
        return any(alias in _letters(name) for name in names for alias in aliases)
    return any(_same_set(name, catalog.name) for name in names)


def _same_set(first: str, second: str) -> bool:
    return _letters(first) == _letters(second)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _named_apart(dataset: Dataset, others: Sequence[Dataset]) -> Dataset:
    taken = {other.info.name for other in others}
    name = dataset.info.name
    names = [name, *(f"{name}-{number}" for number in range(2, len(others) + 2))]
    return dataset.described(name=next(name for name in names if name not in taken))


def _nothing_to_audit(card: Card, skipped: Sequence[SkippedDataset]) -> str:
    reasons = [f"{dataset.name}: {dataset.reason}" for dataset in skipped]
    if not any(dataset.name == "fairface" for dataset in skipped):
        suits = key(card.target) in layouts.fairface.GROUPS
        reasons.append(how_to_get("fairface" if suits else "NAME"))
    return "\n".join([f"No data set to audit '{card.target}' on. Pass --data PATH.", *reasons])
