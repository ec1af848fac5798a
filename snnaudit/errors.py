"""The one error that users are meant to see."""

import shlex
import sys


class SnnauditError(Exception):
    """Bad input. The message names the file, the cause and the next step; the CLI exits 2."""


def install_command(*packages: str) -> str:
    """Names this interpreter, since the `pip` on PATH may belong to another environment."""
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
