"""The data sets that a user has named with `snnaudit data add`."""

import json
import os
from pathlib import Path
from typing import Literal

import platformdirs

from snnaudit.errors import SnnauditError
from snnaudit.files import refuse_newer, replacing, validate
from snnaudit.schema.record import Record


class Entry(Record):
    version: Literal[1] = 1
    path: str
    target: str | None = None
    attributes: tuple[str, ...] = ()
    identity: str | None = None


def home() -> Path:
    return Path(os.environ.get("SNNAUDIT_HOME") or platformdirs.user_data_dir("snnaudit"))


def registered_names() -> list[str]:
    return sorted(path.stem for path in (home() / "datasets").glob("[!.]*.json"))


def look_up(name: str) -> Entry | None:
    if name.casefold() not in registered_names():
        return None
    path = _file(name)
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise SnnauditError(f"{path}: cannot read it. Delete it and add the set again.") from error
    refuse_newer(path, "registration", isinstance(values, dict) and values.get("version"))
    return validate(Entry, values, path)


def save(name: str, entry: Entry) -> None:
    with replacing(_file(name)) as scratch:
        scratch.write_text(json.dumps(entry.model_dump(), indent=2) + "\n", encoding="utf-8")


def forget(name: str) -> None:
    if name.casefold() not in registered_names():
        raise SnnauditError(f"{name}: not registered. See: snnaudit data list")
    _file(name).unlink()


def _file(name: str) -> Path:
    # One file for each set, so that two commands at once cannot lose each other's entry.
    return home() / "datasets" / f"{name.casefold()}.json"
