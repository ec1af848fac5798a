"""`snnaudit train`."""

from pathlib import Path
from typing import Annotated

import typer

from snnaudit.cli import options
from snnaudit.cli.options import option

Preset = Annotated[
    str, typer.Option(metavar="small|paper", help="Sized for a CPU, or as published.")
]
Epochs = Annotated[int | None, option("N", "Passes over the images. Default: the preset's.")]
Size = Annotated[int | None, option("PIXELS", "The images' side. Default: the preset's.")]
Limit = Annotated[int | None, option("N", "Learn from a seeded sample of N images.")]
Texts = list[str] | None


def command(
    context: typer.Context,
    baseline: Annotated[
        str | None,
        typer.Argument(
            metavar="BASELINE",
            help="srn18, sew-resnet, srn19, srn19-tet, vggsnn, vggsnn-tet, spikformer, sdt-v1, "
            "sdt-v2, sdt-v3, qkformer or statten.",
            show_default=False,
        ),
    ] = None,
    *,
    data: Annotated[
        str | None, option("PATH|NAME", "The data set to learn from. With --from: its card's.")
    ] = None,
    out: Annotated[Path, option("FILE", "The checkpoint to write.")],
    parent: Annotated[
        Path | None, option("CHECKPOINT", "Fine-tune this model, into a new file.", "--from")
    ] = None,
    source: options.Source = None,
    card: Annotated[Path | None, option("FILE", "Default: CHECKPOINT with .toml.")] = None,
    mitigate: Annotated[
        Texts, option("NAME", "reweight, constrain, balance or colour. Repeatable.")
    ] = None,
    tolerance: Annotated[
        Texts, option("GAP=LIMIT", "For constrain, as in equal_opportunity=0.05. Repeatable.")
    ] = None,
    hw: Annotated[str | None, option("NAME|FILE", "Train through this chip's arithmetic.")] = None,
    preset: Preset = "small",
    epochs: Epochs = None,
    limit: Limit = None,
    seed: Annotated[int, option("N", "Decides the first weights and the images' order.")] = 0,
    device: options.Device = "cpu",
    size: Size = None,
    timesteps: Annotated[int | None, option("T", "Default: 4, and 1 for sdt-v3.")] = None,
    batch_size: Annotated[int | None, option("N", "Default: the preset's.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "Default: the preset's.")] = None,
    shift: Annotated[int, option("PIXELS", "Move images by up to this, against overfitting.")] = 0,
    settings: Annotated[
        Texts, option("NAME=VALUE", "Change the architecture, as in depth=2. Repeatable.", "--set")
    ] = None,
    target: options.Target = None,
    attribute: Annotated[
        Texts, option("COLUMN", "The column of groups to track, and to treat alike.")
    ] = None,
    identity: options.Identity = None,
    coverage: Annotated[
        Texts, option("GROUP:SHARE", "Plant a gap: keep only this share of a group. Repeatable.")
    ] = None,
    leakage: Annotated[
        str | None, option("GROUP:R", "Plant this correlation of a group and the last class.")
    ] = None,
    condition: Annotated[
        Texts, option("NAME", "Train under this condition; several share the images equally.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an old FILE.")] = False,
) -> None:
    """Train one of the paper's baselines, or fine-tune a model. Run it again to resume."""
    from snnaudit.cli.console import TerminalProgress
    from snnaudit.files import validate
    from snnaudit.text import printable
    from snnaudit.training import Recipe, train
    from snnaudit.training.recipe import parse_setting

    values = {
        "baseline": baseline,
        "data": data,
        "preset": preset,
        "settings": dict(map(parse_setting, settings or ())),
        "size": size,
        "timesteps": timesteps,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "shift": shift,
        "seed": seed,
        "limit": limit,
        "target": target,
        "attributes": attribute or (),
        "identity": identity,
        "coverage": coverage or (),
        "leakage": leakage,
        "conditions": condition or (),
        "parent": parent,
        "parent_card": card,
        "source": source,
        "mitigations": mitigate or (),
        "tolerances": dict(map(parse_setting, tolerance or ())),
        "hardware": hw,
    }
    recipe = validate(Recipe, values, "train")
    done = train(
        recipe,
        out,
        device=device,
        overwrite=overwrite,
        progress=TerminalProgress(),
        processes=context.obj,
    )
    best = done.training.history[done.training.best_epoch - 1]
    typer.echo(
        printable(
            f"Wrote {out}: epoch {best.epoch}, with {best.accuracy:.1%} accuracy on the training "
            "images that were set aside."
        )
    )
