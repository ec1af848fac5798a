from typing import Annotated

import typer


def command(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME|FILE]", help="One profile to show in full.", show_default=False
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the hardware profiles, or show one."""
    import json

    from rich.constrain import Constrain
    from rich.table import Table
    from rich.text import Text

    from snnaudit.cli.show import print_renderable
    from snnaudit.hardware import builtin_profiles, load_profile
    from snnaudit.report.terminal import WIDTH
    from snnaudit.report.wording import one_line

    described = []
    for profile in map(load_profile, [name] if name else builtin_profiles()):
        evidence, detail = profile.stated_evidence
        stated = profile.model_copy(update={"evidence": evidence, "evidence_detail": detail})
        described.append(stated.model_dump(mode="json", exclude_none=True))
    if as_json:
        typer.echo(json.dumps(described[0] if name else described, indent=2))
        return
    rows: list[tuple[str, ...]]
    if name:
        rows = [
            ("" if number else key, line)
            for key, value in described[0].items()
            for number, line in enumerate(_lines(value))
        ]
    else:
        rows = [
            (p["name"], p["evidence"], f"{p['title']}. {p['evidence_detail']}") for p in described
        ]
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    print_renderable(Constrain(table, WIDTH))


def _lines(value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{key} = {str(item).lower()}" for key, item in value.items()]
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
