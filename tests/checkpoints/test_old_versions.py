"""The generations of a framework exclude each other, so each runs in a process of its own.

Install each with: pip install --no-deps --target "$SNNAUDIT_TEST_OLD/NAME==VERSION" NAME==VERSION
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

OLD = ["spikingjelly==0.0.0.0.12", "spikingjelly==0.0.0.0.14", "snntorch==0.5.3", "snntorch==0.7.0"]


@pytest.mark.slow
@pytest.mark.parametrize("requirement", OLD)
def test_live_pickled_and_cupy_models_of_an_old_version(requirement, tmp_path):
    folder = Path(os.environ.get("SNNAUDIT_TEST_OLD", ROOT / ".venv" / "old")) / requirement
    if not folder.is_dir():
        pytest.skip(f"needs {requirement} in {folder}")
    done = subprocess.run(
        [sys.executable, "-m", "tests.checkpoints.old_versions", requirement, tmp_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [folder, ROOT]))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
