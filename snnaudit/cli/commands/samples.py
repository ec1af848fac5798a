"""`snnaudit samples`: the sample checkpoints, for those who have no clone."""

import filecmp
import os
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from snnaudit.errors import SnnauditError

FOLDER = "sample_checkpoints"


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where they go.")] = Path(FOLDER),
) -> None:
    """Copy the sample checkpoints into a folder. No file is replaced."""
    from snnaudit.files import replacing
    from snnaudit.text import printable

    copies = {folder / name: sample for name, sample in _samples().items()}
    absent = [copy for copy in copies if not os.path.lexists(copy)]
    for copy, sample in copies.items():
        if copy not in absent and not (copy.is_file() and filecmp.cmp(copy, sample, shallow=False)):
            raise SnnauditError(
                f"{copy}: differs from the sample of that name, so nothing was copied. "
                "Move it away, or name another folder."
            )
    for copy in absent:
        with replacing(copy) as scratch:
            shutil.copyfile(copies[copy], scratch)
    first = shlex.join(["snnaudit", "check", str(folder / "sketch-fair.pt"), "--hw", "spinnaker"])
    typer.echo(printable(f"The samples are in {folder}, and its README.md describes them."))
    typer.echo(printable(f"Next: {first}"))


def _samples() -> dict[Path, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).parents[2]
    source = package / FOLDER if (package / FOLDER).is_dir() else package.parent / FOLDER
    files = (path for path in sorted(source.rglob("*")) if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(source): path for path in files}
