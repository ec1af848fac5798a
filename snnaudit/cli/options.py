"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from snnaudit.errors import SnnauditError

_INPUTS = {
    *("--predictions", "--policy", "--baseline", "--split", "--data", "--hw"),
    *("--card", "--target", "--identity"),
}
"""Two of these could be meant to add up. A second setting, such as --limit, overrides the first."""


class EveryInput(TyperCommand):
    """typer keeps the last of a repeated option, so a pass would leave the other inputs out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for one in given:
            if one.opts[0] in _INPUTS and not one.multiple and given.count(one) > 1:
                raise SnnauditError(
                    f"`{ctx.command_path}` takes one {one.opts[0]}, and got {given.count(one)}. "
                    "Run it once for each, or combine them."
                )
        return super().parse_args(ctx, args)


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Data = Annotated[
    list[str] | None,
    option("PATH|NAME", "A folder, archive, label table or registered name. Repeatable."),
]
Conditions = Annotated[
    list[str] | None,
    option(
        "NAME",
        "Replaces the default grayscale, hue:15, hue:-15 and cleaned. Repeatable.",
        "--condition",
    ),
]
PolicyFile = Annotated[Path | None, option("FILE", "Tolerances and waivers, in TOML.")]
CardFile = Annotated[Path | None, option("FILE", "The model's card. Default: MODEL with .toml.")]
Source = Annotated[
    str | None, option("FILE.py:NAME", "The model's class or factory. This runs that code.")
]
AllowCode = Annotated[
    bool, typer.Option("--allow-code", help="Open TorchScript or .pt2 files, which can run code.")
]
Split = Annotated[
    str | None, option("NAME|all|FILE", "The images to audit. Default: the held-out ones.")
]
Limit = Annotated[int | None, option("N", "Audit a seeded sample of N images from each set.")]
Device = Annotated[str, typer.Option(metavar="D", help="cpu, cuda or cuda:N.")]
Target = Annotated[str | None, option("COLUMN", "The label's column in your own table.")]
Attributes = Annotated[
    list[str] | None, option("COLUMN", "A column of groups to gate. Repeatable.", "--attribute")
]
Identity = Annotated[str | None, option("COLUMN", "The column that tells people apart.")]
CalibrationData = Annotated[
    str | None, option("PATH", "Images to calibrate chips on. Default: the training split.")
]
