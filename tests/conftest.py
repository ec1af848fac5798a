import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from snnaudit.cli import main

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of each module imported so far, which depends on test order.
pytest.MonkeyPatch().setattr(
    "hypothesis.internal.conjecture.providers.is_local_module_file", lambda path: False
)
torch.manual_seed(0)  # for what test modules build as they are imported


def copy_checked_out(name, destination):
    """Copy a folder without its caches, in which other test processes make and rename files."""
    caches = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / name, destination, ignore=caches, dirs_exist_ok=True)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the developer's registered data sets, or writes to a CI job's summary."""
    monkeypatch.setenv("SNNAUDIT_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.fixture(scope="session")
def third_party():
    """Return a function from a name to that part of the third-party development data."""
    folder = Path(os.environ.get("SNNAUDIT_TEST_DATA", ROOT.parent / "shared" / "data"))

    def locate(name):
        if not (folder / name).exists():
            pytest.skip(f"needs the third-party data '{name}'; set SNNAUDIT_TEST_DATA")
        return folder / name

    return locate


@pytest.fixture
def prefer(monkeypatch):
    """Return a function that gives one kind of kernel every synapse that it can take."""
    from snnaudit.engine.kernels import EventSynapse, TableSynapse, event_synapse

    def kernel(name):
        kind = {"events": EventSynapse, "tables": TableSynapse}[name]
        cycles = kind.cycles
        monkeypatch.setattr(kind, "cycles", lambda *layer: cycles(*layer) / 1e9)
        monkeypatch.setattr(event_synapse, "MANY_WEIGHTS", 0)

    return kernel


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
