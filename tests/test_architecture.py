"""Imports point one way, and the light layers stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import snnaudit

PACKAGE = Path(snnaudit.__file__).parent
LAYERS = [
    *(
        "errors",
        "limits",
        "discovery",
        "text",
        "progress",
        "processes",
        "locks",
        "files",
        "compiling",
    ),
    *("schema", "network", "zoo"),
    *("checkpoints", "hardware", "datasets", "conditions", "engine", "fairness", "report"),
    *("auditor", "sweep", "training", "cli"),
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for package, _, rest in ((prefix + a.name).partition(".") for a in node.names):
                if package == "snnaudit":
                    yield rest.partition(".")[0]


def test_imports_point_only_to_earlier_layers():
    backwards = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            allowed = LAYERS[: LAYERS.index(layer) + 1]
            backwards += [(path, name) for name in imported_layers(path) if name not in allowed]
    assert backwards == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import snnaudit.cli; snnaudit.cli.build_app()", {"torch", "numpy", "pydantic", "rich"}),
        ("import snnaudit.auditor.judging, snnaudit.datasets, snnaudit.cli.show", {"torch"}),
    ],
)
def test_nothing_heavy_is_imported_before_it_is_needed(code, unwanted):
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert unwanted.isdisjoint(loaded)
