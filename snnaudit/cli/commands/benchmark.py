"""`snnaudit benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from snnaudit.cli import options
from snnaudit.cli.commands import train
from snnaudit.cli.options import option


def command(
    data: options.Data = None,
    cleaned: Annotated[
        list[str] | None, option("PATH|NAME", "Like --data, for its cleaned subset. Repeatable.")
    ] = None,
    baseline: Annotated[list[str] | None, option("NAME", "Default: all 12. Repeatable.")] = None,
    seed: Annotated[list[int] | None, option("N", "Default: 0. Repeatable.")] = None,
    hw: Annotated[
        list[str] | None, option("NAME|FILE", "A hardware profile to audit on. Repeatable.")
    ] = None,
    mitigate: Annotated[
        list[str] | None, option("NAME", "Also train each baseline with this. Repeatable.")
    ] = None,
    preset: train.Preset = "small",
    epochs: train.Epochs = None,
    size: train.Size = None,
    limit: train.Limit = None,
    target: options.Target = None,
    attribute: options.Attributes = None,
    identity: options.Identity = None,
    device: options.Device = "cpu",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the models and tables go.")
    ] = Path("snnaudit-benchmark"),
) -> None:
    """Train and audit baselines, and write the paper's tables. Run it again to resume."""
    from snnaudit.cli.console import TerminalProgress
    from snnaudit.text import printable
    from snnaudit.training.benchmark import PAGE, Grid, run_benchmark

    grid = Grid(
        data=data or (),
        cleaned=cleaned or (),
        baselines=baseline or Grid.baselines,
        seeds=seed or Grid.seeds,
        hardware=hw or (),
        mitigations=mitigate or (),
    )
    trials = run_benchmark(
        grid,
        out,
        device=device,
        progress=TerminalProgress(),
        preset=preset,
        epochs=epochs,
        size=size,
        limit=limit,
        target=target,
        attributes=attribute or (),
        identity=identity,
    )
    typer.echo(printable(f"Models trained and audited: {len(trials)}. Tables: {out / PAGE}"))
