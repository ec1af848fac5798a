"""`snnaudit inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from snnaudit.cli import options


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A checkpoint in any format.")],
    card: options.CardFile = None,
    source: options.Source = None,
    allow_code: options.AllowCode = False,
    write_card: Annotated[
        bool, typer.Option("--write-card", help="Draft the card, with its open questions marked.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead.")] = False,
) -> None:
    """Show what a model file holds, and what an audit still needs."""
    from snnaudit.checkpoints import inspect_model
    from snnaudit.cli.inspection import print_inspection

    found = inspect_model(
        model, card=card, source=source, allow_code=allow_code, write_card=write_card
    )
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    else:
        print_inspection(found)
