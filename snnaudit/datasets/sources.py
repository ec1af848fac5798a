"""What `--data` names: `sketch`, a registered set or a path."""

import os
import re
from dataclasses import replace
from pathlib import Path

from snnaudit.datasets import layouts, registry
from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.labels import Columns, to_dataset
from snnaudit.datasets.layouts import folders, sketch
from snnaudit.datasets.spelling import key
from snnaudit.errors import SnnauditError
from snnaudit.schema.card import Card

Source = str | os.PathLike[str]


def open_source(
    source: Source,
    columns: Columns,
    card: Card | None = None,
    *,
    labelled: bool = True,
    by_name: bool = False,
) -> tuple[Catalog, Columns]:
    """Index a source. Columns that are not named take the values saved with a registered set.

    `by_name` says that `source` is a registered name, whatever files lie in the working folder.
    """
    text = os.fspath(source)
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (these two never raise, unlike Path's)
    exists = bool(text) and not by_name and os.path.exists(path)  # noqa: PTH110
    if sketch.is_sketch(text):
        return sketch.catalog(text), columns
    if entry := registry.look_up(text):
        if not Path(entry.path).exists():
            raise SnnauditError(
                f"{text}: registered at {entry.path}, which is gone. "
                f"Run: snnaudit data add {text} PATH (or: snnaudit data remove {text})"
            )
        catalog = layouts.recognise(Path(entry.path))
        if not catalog.is_known:
            if exists and not Path(entry.path).resolve().is_relative_to(path.resolve()):
                raise SnnauditError(
                    f"{text}: names both {path.absolute()} and the set registered at "
                    f"{entry.path}. Pass the full path of the one that you mean."
                )
            catalog = replace(catalog, name=text.casefold())
        # The saved target may be another model's.
        target = None if card and key(card.target) in catalog.table else entry.target
        if card and entry.target and key(entry.target) != key(target or card.target):
            note = (
                f"{text} was registered with --target {entry.target}, but its labels are taken "
                f"from '{card.target}', the card's target. Pass --target to choose."
            )
            catalog = catalog if columns.target else replace(catalog, notes=(*catalog.notes, note))
        columns = columns.over(Columns(target, entry.attributes, entry.identity))
    elif exists:
        catalog = layouts.recognise(path, labelled=labelled)
    elif text.casefold() in layouts.KNOWN:
        raise SnnauditError(f"{text}: not registered. {how_to_get(text.casefold())}")
    else:
        raise SnnauditError(
            f"{text}: no such file, folder or registered data set. See: snnaudit data list"
        )
    if isinstance(catalog, folders.Folders):
        target = columns.target or (card.target if card else folders.INNER)
        attribute = next(iter(columns.attributes), folders.OUTER)
        catalog = catalog.named(attribute, target, card.classes if card else ())
    return catalog, columns


def how_to_get(name: str) -> str:
    if name in layouts.KNOWN:
        return f"Run: snnaudit data fetch {name} (or, if you have it: snnaudit data add PATH)"
    return f"Run: snnaudit data add {name} PATH"


def register(path: Path, name: str | None, columns: Columns) -> tuple[Catalog, str | None]:
    """Remember a set under `name`, or under its own. Also return the path that this replaces."""
    # Links are not followed, because label files lie beside them.
    path = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
    catalog, _ = open_source(path, columns)
    name = (name or catalog.name).casefold()
    # Cards name the sets that a model has seen, so a known set must not go by another name.
    if catalog.is_known and name != catalog.name:
        raise SnnauditError(f"{path}: this is {catalog.name}, so it cannot be named '{name}'.")
    if not catalog.is_known and name in (*layouts.KNOWN, sketch.NAME):
        raise SnnauditError(f"{path}: not in a layout of {name}. Give it another name.")
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise SnnauditError(
            f"'{name}' cannot name a data set. Use up to 64 letters, digits, dots and dashes: "
            "snnaudit data add NAME PATH"
        )
    to_dataset(catalog, columns)  # refuses columns that the set lacks
    entry = registry.Entry(
        path=str(path),
        target=columns.target,
        attributes=columns.attributes,
        identity=columns.identity,
    )
    before = registry.look_up(name)
    registry.save(name, entry)
    replaced = before.path if before and before.path != entry.path else None
    return replace(catalog, name=name), replaced
