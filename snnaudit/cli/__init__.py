"""The command line: a thin layer that prints and exits. Commands import heavy code lazily."""

import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

from snnaudit.cli import commands
from snnaudit.errors import SnnauditError

EXIT_ERROR = 2


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Audit a spiking neural network for fairness, in float and on neuromorphic chips.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_global_options)
    for found in sorted(pkgutil.iter_modules(commands.__path__), key=lambda f: f.name != "check"):
        command = importlib.import_module(f"{commands.__name__}.{found.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=found.name)
        else:
            app.command(found.name)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"snnaudit {version('snnaudit')}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Every error exits 2, since 1 means that the model failed."""
    try:
        build_app()(arguments, prog_name="snnaudit")
    except Exception as error:
        if os.environ.get("SNNAUDIT_DEBUG"):
            import traceback

            traceback.print_exc()
        from snnaudit.cli.console import print_error

        print_error(str(error) if isinstance(error, SnnauditError) else _crash(error))
        sys.exit(EXIT_ERROR)


def _crash(error: Exception) -> str:
    return (
        f"snnaudit crashed with {type(error).__name__}: {error}. "
        "Set SNNAUDIT_DEBUG=1 to see where, and please report it."
    )
