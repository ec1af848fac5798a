import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from snnaudit.cli import main

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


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
