"""The command line: a thin layer that prints and exits. Commands import heavy code lazily."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from snnaudit.cli import commands
from snnaudit.cli.options import EveryInput
from snnaudit.discovery import modules_with
from snnaudit.errors import SnnauditError
from snnaudit.processes import ALONE, Processes

EXIT_ERROR = 2
SHARED_COMMANDS = ("check", "sweep", "train")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Audit a spiking neural network for fairness, in float and on neuromorphic chips.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_global_options)
    modules = modules_with(commands.__name__, "command")
    named = {module.__name__.rpartition(".")[2]: module.command for module in modules}
    for name in sorted(named, key=lambda name: name != "check"):
        if isinstance(named[name], typer.Typer):
            app.add_typer(named[name], name=name)
        else:
            app.command(name, cls=EveryInput)(_no_early_exit()(named[name]))
    return app


@contextmanager
def _no_early_exit() -> Iterator[None]:
    """A model's own code may call exit(0), which must not read as a pass."""
    try:
        yield
    except EOFError as error:  # typer would exit with 1, which means that the model failed.
        raise SnnauditError(_crash(error)) from error
    except SystemExit as ending:
        raise SnnauditError(
            f"Something called exit({ending.code!r}) before the work was done. "
            "Look for it in the model's code."
        ) from ending


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"snnaudit {version('snnaudit')}")
        raise typer.Exit


def _global_options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    name = context.invoked_subcommand
    if context.obj.count > 1 and name not in SHARED_COMMANDS:
        raise SnnauditError(
            f"`snnaudit {name}` runs in one process, so start it without torchrun. "
            f"These share their work: {', '.join(SHARED_COMMANDS)}."
        )


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Every error exits 2, since 1 means that the model failed."""
    # A script that passes its own arguments may do so on one rank only.
    processes = Processes.of_torchrun() if arguments is None else ALONE
    try:
        with _stoppable():
            code, error = _run(arguments, processes)
            if not processes.lost:
                codes = set(processes.finish(code, error))
                code = code if len(codes) == 1 else EXIT_ERROR
    except SnnauditError as lost:
        _print_error(str(lost))
        code = EXIT_ERROR
    except _Stopped as stop:
        if processes.leads:
            _print_error(f"Stopped by {stop.cause.name}.")
        code = 128 + stop.cause
    sys.exit(code)


def _run(arguments: list[str] | None, processes: Processes) -> tuple[int, str | None]:
    """The exit code, and the error if there was one."""
    try:
        with ExitStack() as quiet:
            if not processes.leads:
                nowhere = quiet.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
                quiet.enter_context(redirect_stdout(nowhere))
                quiet.enter_context(redirect_stderr(nowhere))
            build_app()(arguments, prog_name="snnaudit", obj=processes)
        return 0, None
    except SystemExit as ending:
        return int(ending.code or 0), None
    except Exception as error:
        if os.environ.get("SNNAUDIT_DEBUG"):
            import traceback

            traceback.print_exc()
        message = str(error) if isinstance(error, SnnauditError) else _crash(error)
        if processes.leads or processes.lost:
            _print_error(message)
        return EXIT_ERROR, message


class _Stopped(BaseException):
    """Ctrl-C or SIGTERM. Unwinding saves finished work, and removes scratch files."""

    def __init__(self, cause: int) -> None:
        self.cause = signal.Signals(cause)


@contextmanager
def _stoppable() -> Iterator[None]:
    def stop(cause: int, frame: FrameType | None) -> None:
        signal.signal(cause, signal.SIG_DFL)  # a second one does not wait
        raise _Stopped(cause)

    with ExitStack() as restore:
        for cause in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(cause) != signal.SIG_IGN:
                restore.callback(signal.signal, cause, signal.signal(cause, stop))
        yield


def _print_error(message: str) -> None:
    from snnaudit.cli.console import print_error

    print_error(message)


def _crash(error: Exception) -> str:
    return (
        f"snnaudit crashed with {type(error).__name__}: {error}. "
        "Set SNNAUDIT_DEBUG=1 to see where, and please report it."
    )
