"""What `--data` names: `sketch`, a registered set or a path."""

import os
import re
from dataclasses import replace
from pathlib import Path

from snnaudit.datasets import layouts, registry
from snnaudit.datasets.catalog import Catalog
from snnaudit.datasets.labels import Columns, to_dataset
from snnaudit.datasets.layouts import sketch
from snnaudit.errors import SnnauditError

Source = str | os.PathLike[str]


def open_source(
    source: Source, columns: Columns, classes=(), *, labelled=True
) -> tuple[Catalog, Columns]:
    """Index a source. Columns that are not named take the values saved with a registered set."""
    text = os.fspath(source)
    if sketch.is_sketch(text):
        return sketch.catalog(text), columns
    if entry := registry.look_up(text):
        if not Path(entry.path).exists():
            raise SnnauditError(
                f"{text}: registered at {entry.path}, which is gone. "
                f"Run: snnaudit data add {text} PATH"
            )
        catalog = layouts.recognise(Path(entry.path))
        saved = Columns(entry.target, entry.attributes, entry.identity)
        named = catalog if catalog.is_known else replace(catalog, name=text.casefold())
        return named, columns.over(saved)
    path = Path(text).expanduser()
    if text and path.exists():
        return layouts.recognise(path), columns
    if text.casefold() in layouts.KNOWN:
        raise SnnauditError(f"{text}: not registered. {how_to_get(text.casefold())}")
    raise SnnauditError(
        f"{text}: no such file, folder or registered data set. See: snnaudit data list"
    )


def how_to_get(name: str) -> str:
    if name in layouts.KNOWN:
        return f"Run: snnaudit data fetch {name} (or, if you have it: snnaudit data add PATH)"
    return f"Run: snnaudit data add {name} PATH"


def register(path: Path, name: str | None, columns: Columns) -> Catalog:
    """Remember a set under `name`, or under its own. Nothing is copied."""
    if not path.exists():
        raise SnnauditError(f"{path}: no such file or folder.")
    catalog = layouts.recognise(path)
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
        path=os.path.abspath(path),  # noqa: PTH100 (links stay: label files lie beside them)
        target=columns.target,
        attributes=columns.attributes,
        identity=columns.identity,
    )
    registry.save(name, entry)
    return replace(catalog, name=name)
