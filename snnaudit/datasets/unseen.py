"""Keeps the images that a model was trained on out of its audit."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from snnaudit.datasets.batches import content_hash, content_hashes
from snnaudit.datasets.catalog import HELD_OUT, TRAIN, Catalog
from snnaudit.datasets.dataset import Dataset
from snnaudit.datasets.layouts import KNOWN
from snnaudit.datasets.parts import ALL
from snnaudit.errors import SnnauditError
from snnaudit.schema.card import Card
from snnaudit.text import listed


def leave_out_seen(part: Dataset, whole: Dataset, hashes: Collection[str]) -> Dataset:
    """Leave out, and count, the files with these hashes and other pictures of the same people."""

    def were_seen(images: Dataset) -> np.ndarray:
        return np.array([digest in hashes for digest in content_hashes(images)], bool)

    seen, people = were_seen(part), part.table["identity"]
    # A split that was not made by person has their training pictures in another part.
    outside = ~whole.table["image"].isin(part.table["image"])
    others = whole.take((outside & whole.table["identity"].isin(people.dropna())).to_numpy(bool))
    known = {*people[seen].dropna(), *others.table["identity"][were_seen(others)]}
    familiar = seen | people.isin(known).to_numpy(bool)
    if familiar.all():
        raise SnnauditError(
            f"{part.info.name}: the model was trained on every one of these images, or on the "
            "people in them. Audit it on others."
        )
    rest = part.take(~familiar).described(seen_in_training=int(seen.sum()))
    if further := int(familiar.sum() - seen.sum()):
        rest = rest.noting(
            f"Further images of {part.info.name} left out because the model was trained on other "
            f"pictures of the same people: {further:,}."
        )
    return replace(rest, spare=part.spare or part.take(seen))


def require_training_copy(held_out: Dataset, hashes: Collection[str]) -> None:
    """A cut by content falls elsewhere in a copy that was cropped or saved again."""
    rest = held_out.spare or held_out
    contents = rest.store.read(rest.table["image"].tolist())
    if not any(content_hash(content) in hashes for _, content in contents if content):
        raise SnnauditError(
            f"{held_out.info.name}: these are not the files that the model was trained on, so "
            "which of them it has seen is unknown. Pass the copy that it was trained on, or list "
            "the held-out images with --split FILE."
        )


def default_split(catalog: Catalog, card: Card, trained_by_us: bool) -> str:
    if catalog.held_out:
        return HELD_OUT
    if TRAIN in catalog.parts and len(catalog.parts) > 1:
        raise SnnauditError(
            f"{catalog.name}: has the parts {listed(catalog.parts, 20)}. "
            "Name the one that the model was not trained on with --split."
        )
    seen = trained_on(card, catalog)
    if not catalog.is_known and (trained_by_us or not seen):
        return ALL  # the images that our own checkpoint saw are then left out by their hashes
    if seen and trained_by_us:
        return HELD_OUT
    if card.trained_on is not None and not seen:
        return ALL
    # `--split all` would bring in the training parts of the other sets too.
    choices = "list the held-out images with --split FILE, or audit it alone with --split all."
    if seen:
        raise SnnauditError(
            f"{catalog.name}: the card says that the model was trained on this set, which has no "
            f"official split. Either {choices}"
        )
    raise SnnauditError(
        f"{catalog.name}: this set has no official split, so the model may have seen any of it. "
        f"Name the model's training sets in the card (trained_on = [...]), {choices}"
    )


def trained_on(card: Card, catalog: Catalog) -> bool:
    """Errs towards yes: "UTK-Face (aligned)" names utkface."""
    names = card.trained_on or ()
    if catalog.is_known:
        aliases = KNOWN[catalog.name].ALIASES if catalog.name in KNOWN else (catalog.name,)
        return any(alias in _letters(name) for name in names for alias in aliases)
    return any(same_set(name, catalog.name) for name in names)


def same_set(first: str, second: str) -> bool:
    return _letters(first) == _letters(second)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
