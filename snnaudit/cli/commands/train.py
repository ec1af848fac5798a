"""`snnaudit train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

Texts = list[str] | None


def command(
    baseline: Annotated[
        str,
        Argument(
            metavar="BASELINE",
            help="srn18, sew-resnet, srn19, srn19-tet, vggsnn, vggsnn-tet, spikformer, sdt-v1, "
            "sdt-v2, sdt-v3, qkformer or statten.",
        ),
    ],
    data: Annotated[str, Option(metavar="PATH|NAME", help="The data set to learn from.")],
    out: Annotated[Path, Option(metavar="FILE", help="The checkpoint to write.")],
    preset: Annotated[
        str, Option(metavar="small|paper", help="Sized for a CPU, or as published.")
    ] = "small",
    epochs: Annotated[int | None, Option(help="Default: the preset's.")] = None,
    limit: Annotated[int | None, Option(help="Learn from a seeded sample of this size.")] = None,
    seed: Annotated[int, Option(help="Decides the first weights and the images' order.")] = 0,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    size: Annotated[int | None, Option(help="The images' side. Default: the preset's.")] = None,
    timesteps: Annotated[int | None, Option(help="Default: 4, and 1 for sdt-v3.")] = None,
    batch_size: Annotated[int | None, Option(help="Default: the preset's.")] = None,
    learning_rate: Annotated[float | None, Option(help="Its peak. Default: the preset's.")] = None,
    settings: Annotated[
        Texts,
        Option("--set", metavar="NAME=VALUE", help="Change the architecture, as in depth=2."),
    ] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="What to learn.")] = None,
    attribute: Annotated[
        Texts, Option(metavar="COLUMN", help="Groups; accuracy is tracked for the first.")
    ] = None,
    identity: Annotated[
        str | None, Option(metavar="COLUMN", help="Who is pictured; nobody is split.")
    ] = None,
    coverage: Annotated[
        Texts, Option(metavar="GROUP:SHARE", help="Plant a gap: keep this share of a group.")
    ] = None,
    leakage: Annotated[
        str | None,
        Option(metavar="GROUP:R", help="Plant this correlation of a group and the last class."),
    ] = None,
    condition: Annotated[
        Texts, Option(metavar="NAME", help="Train under this; several share the images.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing FILE.")] = False,
) -> None:
    """Train one of the paper's baselines. Run it again to resume after an interruption."""
    from snnaudit.cli.console import TerminalProgress
    from snnaudit.files import validate
    from snnaudit.text import printable
    from snnaudit.training import Recipe, train
    from snnaudit.training.recipe import parse_setting

    options = {
        "baseline": baseline,
        "data": data,
        "preset": preset,
        "settings": dict(map(parse_setting, settings or ())),
        "size": size,
        "timesteps": timesteps,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "seed": seed,
        "limit": limit,
        "target": target,
        "attributes": attribute or (),
        "identity": identity,
        "coverage": coverage or (),
        "leakage": leakage,
        "conditions": condition or (),
    }
    recipe = validate(Recipe, options, "train")
    done = train(recipe, out, device=device, overwrite=overwrite, progress=TerminalProgress())
    best = done.training.history[done.training.best_epoch - 1]
    echo(
        printable(
            f"Wrote {out}: epoch {best.epoch}, with {best.accuracy:.1%} accuracy on the training "
            "images that were set aside."
        )
    )
