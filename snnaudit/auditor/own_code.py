"""The user's files behind `--source`, so that work is not resumed once one of them has changed."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path

from torch import nn

from snnaudit.files import file_sha256


def code_digests(source: str | None, network: nn.Module) -> list[str]:
    """Of the source, of the files that define the network's layers, and of all that they import.

    Installed libraries are left out, but for the one that `source` names. Call this straight after
    loading. It reads import statements, since a second load in one process imports nothing anew.
    """
    if not source:
        return []
    where = source.rpartition(":")[0]
    named = "" if Path(where).is_file() else where
    layers = {kind.__module__ for layer in network.modules() for kind in type(layer).__mro__}
    pending = [*_own_files({named, *layers}, named)]
    pending += [] if named else [(Path(where).resolve(), None)]
    digests: dict[Path, str] = {}
    for path, package in pending:
        if path not in digests:
            digests[path] = file_sha256(path)
            pending += _own_files(_imports(path, package), named)
    return sorted(digests.values())


def _own_files(modules: Iterable[str], named: str) -> Iterator[tuple[Path, str | None]]:
    """The file and the package of each loaded module among these, and of the packages above it."""
    for module in modules:
        parts = module.split(".")
        if parts[0] == "snnaudit":
            continue
        is_named = parts[0] == named.partition(".")[0]
        for depth in range(1, len(parts) + 1):
            found = getattr(sys.modules.get(".".join(parts[:depth])), "__dict__", {})
            path = Path(found.get("__file__") or "")
            if path.is_file() and (is_named or not _is_installed(path)):
                yield path.resolve(), found.get("__package__")


def _is_installed(path: Path) -> bool:
    in_library = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_library or path.is_relative_to(sysconfig.get_path("stdlib"))


def _imports(path: Path, package: str | None) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # A compiled extension.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # Relative, in a file that also runs outside its package.
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
