"""Each oracle lives in a virtual environment of its own, outside snnaudit's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

from snnaudit.errors import SnnauditError

REQUIREMENTS = {
    "loihi2": ("lava-nc==0.10.0", "numpy==1.26.4", "scipy==1.15.3"),
    # Only the firmware is needed, and it is a file in the wheel.
    "spinnaker": ("--no-deps", "sPyNNaker==1!7.4.1"),
}
_READY = "snnaudit-oracle"


def folder_of(chip: str) -> Path:
    root = os.environ.get("SNNAUDIT_ORACLES") or user_cache_path("snnaudit") / "oracles"
    return Path(root).absolute() / chip


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def installed(chip: str) -> Path:
    """The oracle's environment."""
    folder = folder_of(chip)
    if not (folder / _READY).exists():
        raise SnnauditError(
            f"The oracle for {chip} is not installed. Run: snnaudit verify --install --hw {chip}"
        )
    return folder


def install(chip: str, python: str | None = None) -> Path:
    """Make the environment with pip, from `python` or an interpreter that suits the oracle."""
    folder = folder_of(chip)
    if (folder / _READY).exists():
        return folder
    python = _python_3_10(python) if chip == "loihi2" else python or sys.executable
    call([python, "-m", "venv", folder], f"Making {folder}")
    pip: list[str | Path] = [
        python_in(folder),
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
    ]
    call([*pip, *REQUIREMENTS[chip]], f"Installing the oracle for {chip}")
    (folder / _READY).touch()
    return folder


def call(command: list[str | Path], purpose: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise SnnauditError(f"{purpose} failed: {command[0]}: {error.strerror}.") from error
    if done.returncode:
        last_line = ["no message", *(done.stdout + done.stderr).strip().splitlines()][-1]
        raise SnnauditError(f"{purpose} failed: {last_line}")
    return done.stdout


def _python_3_10(given: str | None) -> str:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = [shutil.which("python3.10"), *map(str, pyenv.glob("versions/3.10*/bin/python"))]
    for python in [given] if given else filter(None, found):
        try:
            if call([python, "--version"], "Asking Python").startswith("Python 3.10."):
                return python
        except SnnauditError:
            continue
    cause = f"{given} is not one" if given else "none was found"
    raise SnnauditError(f"Lava needs a Python 3.10, and {cause}. Name one with --python.")
