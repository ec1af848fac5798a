from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snnaudit.cli import options
from snnaudit.cli.options import option
from snnaudit.errors import SnnauditError
from snnaudit.text import counted

if TYPE_CHECKING:
    from snnaudit.hardware.oracles.verification import Verification


def command(
    hardware: Annotated[
        str, option("NAME|FILE", "loihi2, spinnaker, or a profile that extends one.", "--hw")
    ],
    model: Annotated[
        Path | None, typer.Argument(metavar="MODEL", help="A checkpoint.", show_default=False)
    ] = None,
    data: options.Data = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many images.")] = 16,
    card: options.CardFile = None,
    source: options.Source = None,
    allow_code: options.AllowCode = False,
    split: options.Split = None,
    target: options.Target = None,
    attributes: options.Attributes = None,
    calibration_data: options.CalibrationData = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    install: Annotated[
        bool, typer.Option("--install", help="First install the vendor's simulator, with pip.")
    ] = False,
    python: Annotated[
        str | None, option("PATH", "For --install: the Python 3.10 that Lava needs.")
    ] = None,
) -> None:
    """Check the replay against the vendor's simulator.

    Exits 0 if every spike and voltage agrees, 1 if one does not, 2 on an error, and 3 if no
    neuron of some layer fired.
    """
    from snnaudit.cli.console import TerminalProgress
    from snnaudit.hardware import load_profile
    from snnaudit.hardware.oracles import environment

    progress, profile = TerminalProgress(), load_profile(hardware)
    chip = profile.chip_with_oracle
    if python and not install:
        raise SnnauditError("--python goes with --install.")
    if install:
        with progress.task(f"Installing the oracle for {chip}", 1):
            progress.say(f"It is in {environment.install(chip, python)}")
    if model is None:
        if install:
            return
        raise SnnauditError("Name a model to verify, or give --install.")
    environment.installed(chip)

    import torch

    from snnaudit.auditor.networks import (
        calibration_set,
        chip_networks,
        float_network,
        readable_images,
    )
    from snnaudit.checkpoints import load_model
    from snnaudit.datasets import select_for_audit
    from snnaudit.engine.kernels import choose_kernels
    from snnaudit.hardware.oracles.verification import verify

    loaded = load_model(model, card=card, source=source, allow_code=allow_code)
    datasets, _ = select_for_audit(
        data or (),
        card=loaded.card,
        trained_by_us=loaded.trained_by_us,
        split=split,
        limit=limit,
        target=target,
        attributes=attributes or (),
        progress=progress,
    )
    spec = loaded.card.input
    graph = float_network(loaded, datasets[0])
    calibration = calibration_set(spec, [profile], datasets, calibration_data)
    lowered = chip_networks(graph, spec, [profile], calibration)[profile.name]
    images = torch.cat([batch for one in datasets for batch in readable_images(one, spec, limit)])
    found = verify(lowered, images, prepare=choose_kernels, progress=progress)
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    else:
        _show(found)
    raise typer.Exit(
        1 if found.mismatches else 3 if found.silent_layers or not found.spikes_compared else 0
    )


def _show(found: "Verification") -> None:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from snnaudit.cli.show import print_renderable
    from snnaudit.report.wording import one_line

    counts = (Column(name, justify="right") for name in ("updates", "spikes", "mismatches"))
    table = Table(Column("layer", overflow="fold"), *counts, box=box.SIMPLE_HEAD, show_edge=False)
    for layer in found.layers:
        spikes = "readout" if layer.readout else f"{layer.spikes:,}"
        table.add_row(
            Text(one_line(layer.layer)), f"{layer.updates:,}", spikes, f"{layer.mismatches:,}"
        )
    print_renderable(table)
    summary = (
        f"{found.mismatches:,} mismatches in {found.spikes_compared:,} spikes and every voltage, "
        f"on {counted(found.images, 'image')}, against {found.oracle}."
    )
    if all(layer.readout for layer in found.layers):
        summary += " No firing layer runs on the chip, so only sums were compared."
    elif found.silent_layers:
        summary += " A layer that never fired proves little: try more images, with --limit."
    print_renderable(Text(summary, "bold"))
