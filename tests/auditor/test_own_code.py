"""Which files stand for the code behind `--source`."""

import runpy
import sys
from importlib import import_module

import pytest

from snnaudit.auditor.own_code import code_digests
from snnaudit.files import file_sha256
from tests.datasets import trees

FACTORY = """
import importlib, json, torch, snnaudit.errors
from lab_package.settings import WIDTH
import lab_library

def build():
    try:
        from . import absent
    except ImportError:
        pass
    return importlib.import_module("lab_package.chosen").Net()
"""
USED = {
    "lab_factory.py": FACTORY,
    "lab_package/__init__.py": "# the package",
    "lab_package/settings.py": "WIDTH = 4",
    "lab_package/chosen.py": "import torch\nfrom . import spike\nclass Net(torch.nn.ReLU): pass",
    "lab_package/spike.py": "from .deep.slope import *",
    "lab_package/deep/slope.py": "import lab_package.chosen\nSLOPE = 25",
}
LIBRARY = {
    "site-packages/lab_library/__init__.py": "from . import layers",
    "site-packages/lab_library/layers.py": "from torch.nn import ReLU",
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    trees.write(tmp_path, USED | LIBRARY | {"lab_package/plots.py": "# never imported"})
    for folder in (tmp_path, tmp_path / "site-packages"):
        monkeypatch.syspath_prepend(folder)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("lab_")]:
        del sys.modules[name]


def digests_of(folder, names):
    return sorted(file_sha256(folder / name) for name in names)


def test_a_file_stands_with_all_of_the_users_code_that_it_reaches(lab):
    network = runpy.run_path(lab / "lab_factory.py")["build"]()
    assert code_digests(f"{lab}/lab_factory.py:build", network) == digests_of(lab, USED)


def test_so_does_a_module(lab):
    network = import_module("lab_factory").build()
    assert code_digests("lab_factory:build", network) == digests_of(lab, USED)


def test_a_library_counts_only_if_it_is_the_source(lab):
    network = import_module("lab_library").layers.ReLU()
    assert code_digests("lab_library.layers:ReLU", network) == digests_of(lab, LIBRARY)
