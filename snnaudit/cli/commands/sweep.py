from pathlib import Path
from typing import Annotated

import typer

from snnaudit.cli import options
from snnaudit.cli.options import option


def command(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A checkpoint.")],
    data: options.Data = None,
    hardware: Annotated[
        str, typer.Option("--hw", metavar="NAME|FILE", help="The profile to start from.")
    ] = "loihi2",
    vary: Annotated[
        list[str] | None,
        option(
            "LIMIT[=V,V...]",
            "weight_bits (the default), state_bits, input_bits, input_coding, spike_bits, "
            "timesteps, spike_loss or threshold_mismatch. Repeatable.",
        ),
    ] = None,
    conditions: Annotated[
        list[str] | None,
        option("NAME", "Also judge each setting under this condition. Repeatable.", "--condition"),
    ] = None,
    policy: options.PolicyFile = None,
    card: options.CardFile = None,
    source: options.Source = None,
    allow_code: options.AllowCode = False,
    split: options.Split = None,
    limit: options.Limit = None,
    device: options.Device = "cpu",
    target: options.Target = None,
    attributes: options.Attributes = None,
    identity: options.Identity = None,
    calibration_data: options.CalibrationData = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")] = Path(
        "snnaudit-sweep"
    ),
) -> None:
    """Find the cheapest hardware that still passes.

    Also tells which of the profile's limits costs which group. It is no gate: it exits 0, or 2
    on an error.
    """
    given = dict(locals())
    processes = given.pop("context").obj

    from snnaudit.cli.console import TerminalProgress
    from snnaudit.cli.show import print_renderable
    from snnaudit.sweep import sweep
    from snnaudit.sweep.pages import render_terminal

    progress = TerminalProgress()
    print_renderable(render_terminal(sweep(**given, progress=progress, processes=processes)))
    progress.say(f"Plots: {out / 'sweep.html'}")
