"""File plumbing shared by every format: hashing, atomic writes and validated TOML."""

import hashlib
import io
import os
import re
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_DEPTH, MAX_TOML_BYTES, OverLimit, in_units
from snnaudit.text import did_you_mean

_MOST_FAULTS = 8
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_ENDLESS_KEY = re.compile(rf"(?:^|[\n[{{,])(?:[ \t]*+{_KEY_PART}[ \t]*+\.){{{MAX_DEPTH}}}")

Validated = TypeVar("Validated", bound=BaseModel)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block ends without an error."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            # Or a power cut could leave an empty file in the place of the last good one.
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SnnauditError(f"{path}: cannot write it ({error.strerror or error}).") from error


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before an error from code that does not know it."""
    try:
        yield
    except SnnauditError as error:
        raise SnnauditError(f"{source}: {error}") from error


@contextmanager
def blaming(path: Path, *, damaged: str, too_large: str) -> Iterator[None]:
    """Name the file for whatever goes wrong while it is read. Each text has {} for the cause."""
    try:
        yield
    except SnnauditError:
        raise
    except OverLimit as error:
        raise SnnauditError(f"{path}: {too_large.format(error)}") from error
    except MemoryError as error:
        raise SnnauditError(f"{path}: reading it takes more memory than is free.") from error
    except Exception as error:  # A damaged file can hold anything in any place.
        cause = str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__
        cause = f"it lacks {cause}" if isinstance(error, KeyError) else cause
        raise SnnauditError(f"{path}: {damaged.format(cause)}") from error


def read_bytes(path: Path, limit: int, kind: str, advice: str) -> bytes:
    """Read no more than `limit`, even from a pipe or a device."""
    try:
        with path.open("rb") as file:
            is_over = os.fstat(file.fileno()).st_size > limit
            content = b"" if is_over else file.read(limit + 1)
    except OSError as error:
        raise SnnauditError(f"{path}: cannot read it ({error.strerror}).") from error
    if is_over or len(content) > limit:
        raise SnnauditError(f"{path}: over {in_units(limit)}, the limit for {kind}. {advice}")
    return content


def read_toml(path: Path) -> dict[str, Any]:
    content = read_bytes(path, MAX_TOML_BYTES, "a TOML file", "Check that it is the right file.")
    too_deep = SnnauditError(f"{path}: nested over {MAX_DEPTH} deep, the limit for a TOML file.")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
        if _ENDLESS_KEY.search(text):  # tomllib's memory grows with the square of a key's parts
            raise too_deep
        values = tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise SnnauditError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        # Quoted, since a no-break space or a curly quote looks right in an editor.
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1][:80] if number else None
        quoted = f" That line is {line!r}." if line else ""
        raise SnnauditError(f"{path}: not valid TOML: {error}.{quoted}") from error
    level: list[Any] = [values]
    for _ in range(MAX_DEPTH):
        parts = (part.values() if isinstance(part, dict) else part for part in level)
        level = [item for part in parts for item in part if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return values


def refuse_newer(source: object, kind: str, version: object, known: int = 1) -> None:
    if isinstance(version, int) and version > known:
        raise SnnauditError(
            f"{source}: a version {version} {kind} needs a newer snnaudit. Upgrade."
        )


def validate(model: type[Validated], values: Mapping[str, Any], source: object) -> Validated:
    """Build `model` from `values`, or name each bad key of `source` in one message."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        found = error.errors()
        faults = [*dict.fromkeys(_describe(fault, model) for fault in found[:_MOST_FAULTS])]
        faults += [f"and {len(found) - _MOST_FAULTS:,} more"] * (len(found) > _MOST_FAULTS)
        raise SnnauditError(f"{source}: {'; '.join(faults)}.") from error


def _describe(fault: Mapping[str, Any], model: type[BaseModel]) -> str:
    key = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "missing":
        return f"'{key}' is missing"
    if fault["type"] == "extra_forbidden":
        schema = model.model_json_schema()
        tables = [schema, *schema.get("$defs", {}).values()]
        known = {name for table in tables for name in table.get("properties", ())}
        last = str(fault["loc"][-1])
        if last in known:
            return f"unknown key '{key}' (it belongs under another [heading], or above the first)"
        return f"unknown key '{key}'{did_you_mean(last, known)}"
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"'{key}': {message}" if key else message
