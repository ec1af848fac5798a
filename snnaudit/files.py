"""File plumbing shared by every format: hashing, atomic writes and validated TOML."""

import difflib
import hashlib
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from snnaudit.errors import SnnauditError

MAX_TOML_BYTES = 1 << 20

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
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SnnauditError(f"{path}: cannot write it ({error.strerror or error}).") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise SnnauditError(f"{path}: over 1 MiB, the limit for a TOML file.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SnnauditError(f"{path}: cannot read it ({error.strerror}).") from error
    except UnicodeDecodeError as error:
        raise SnnauditError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SnnauditError(f"{path}: not valid TOML: {error}.") from error


def validate(model: type[Validated], values: Mapping[str, Any], source: object) -> Validated:
    """Build `model` from `values`, or name each bad key of `source` in one message."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = dict.fromkeys(_describe(fault, model) for fault in error.errors())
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
        close = difflib.get_close_matches(last.lower(), known - {last}, n=1)
        return f"unknown key '{key}'" + (f" (did you mean '{close[0]}'?)" if close else "")
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"'{key}': {message}" if key else message
