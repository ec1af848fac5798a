"""`snnaudit data`: register, inspect, clean and download data sets."""

from pathlib import Path
from typing import Annotated

import typer

from snnaudit.cli.options import Attributes, EveryInput, Identity, PolicyFile, Target
from snnaudit.errors import SnnauditError
from snnaudit.text import printable

command = typer.Typer(
    help="Register, inspect, clean and download data sets.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Data = Annotated[
    str, typer.Argument(metavar="PATH|NAME", help="A folder, archive, table or registered name.")
]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME|all|FILE", help="By default, the official held-out part, or all."),
]


@command.command("list")
def list_sets() -> None:
    """Show the registered data sets, and how to get the others."""
    from snnaudit.datasets import registry
    from snnaudit.datasets.layouts import KNOWN

    places = {"sketch": "built in: synthetic faces"}
    places |= {name: f"not registered; run: snnaudit data fetch {name}" for name in KNOWN}
    for name in registry.registered_names():
        if entry := registry.look_up(name):
            places[name] = entry.path + " (gone)" * (not Path(entry.path).exists())
    for name, place in places.items():
        _say(f"{name:<{max(map(len, places))}}  {place}")


@command.command(cls=EveryInput)
def add(
    words: Annotated[list[str], typer.Argument(metavar="[NAME] PATH", show_default=False)],
    target: Target = None,
    attribute: Attributes = None,
    identity: Identity = None,
) -> None:
    """Register a folder, archive or table, so that check finds it. Nothing is copied."""
    if len(words) > 2:
        raise SnnauditError("Add one data set at a time: snnaudit data add [NAME] PATH")
    name = words[0] if len(words) == 2 else None
    _register(Path(words[-1]), name, target, tuple(attribute or ()), identity)


@command.command()
def remove(name: str) -> None:
    """Forget a registered data set. Its files stay."""
    from snnaudit.datasets import registry

    registry.forget(name)
    _say(f"Forgot {name}. Its files are untouched.")


@command.command(cls=EveryInput)
def stats(
    data: Data,
    split: Split = None,
    target: Target = None,
    attribute: Attributes = None,
    identity: Identity = None,
    policy: PolicyFile = None,
) -> None:
    """Show whether a set is enough for a verdict.

    Counts images by group, label rates and duplicates.
    """
    from snnaudit.cli.console import TerminalProgress
    from snnaudit.cli.survey import print_stats
    from snnaudit.datasets.survey import survey
    from snnaudit.fairness import load_policy

    rules = load_policy(policy)
    found = survey(
        data,
        split=split,
        target=target,
        attributes=attribute or (),
        identity=identity,
        progress=TerminalProgress(),
    )
    print_stats(found, rules)


@command.command(cls=EveryInput)
def clean(
    data: Data,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the list goes. By default, NAME-cleaned.csv."),
    ] = None,
    split: Split = None,
    attribute: Attributes = None,
) -> None:
    """List the images that the cleaning rule keeps.

    It drops those in black and white, and those of abnormal colour.
    """
    from snnaudit.cli.console import TerminalProgress
    from snnaudit.cli.survey import print_removals
    from snnaudit.datasets.survey import survey

    found = survey(data, split=split, attributes=attribute or (), progress=TerminalProgress())
    file = f"{found.dataset.info.name}-cleaned.csv"
    out = Path(file) if out is None else out / file if out.is_dir() else out
    removals = found.write_cleaned(out)
    print_removals(found)
    _say(f"\nWrote {out} and {removals}.\nTo audit the kept images, pass: --split {out}")
    if found.dataset.info.split == "all":
        _say("The list covers the whole set, including any images that a model was trained on.")


@command.command()
def fetch(
    name: Annotated[str, typer.Argument(help="A published set; see `snnaudit data list`.")],
    train: Annotated[
        bool, typer.Option("--train", help="Also the training part, for train and calibration.")
    ] = False,
) -> None:
    """Download FairFace, or say where to apply for another set."""
    from snnaudit.datasets.fetch import LICENSED, fetch_fairface

    name = name.casefold()
    if name == "fairface":
        _register(fetch_fairface(with_training_part=train), name)
    elif name in LICENSED:
        _say(f"{LICENSED[name]}\nThen run: snnaudit data add PATH")
    elif name == "sketch":
        _say("sketch is built in, and needs no download.")
    else:
        raise SnnauditError(f"Cannot fetch '{name}'. Choose from fairface, {', '.join(LICENSED)}.")


def _register(
    path: Path,
    name: str | None,
    target: str | None = None,
    attributes: tuple[str, ...] = (),
    identity: str | None = None,
) -> None:
    from snnaudit.datasets.labels import Columns
    from snnaudit.datasets.sources import register

    catalog, replaced = register(path, name, Columns(target, attributes, identity))
    parts = f" in {', '.join(catalog.parts)}" if catalog.parts else ""
    _say(f"Registered {catalog.name}: {len(catalog.table):,} images{parts}.\n{catalog.origin}")
    if replaced:
        _say(f"It replaces {replaced}, whose files are untouched.")


def _say(text: str) -> None:
    from rich.text import Text

    from snnaudit.cli.show import print_renderable

    print_renderable(Text(printable(text)), soft_wrap=True)
