from pathlib import Path
from typing import Annotated

import typer

from snnaudit.cli import options
from snnaudit.cli.options import option


def command(
    context: typer.Context,
    model: Annotated[
        Path | None, typer.Argument(metavar="MODEL", help="A checkpoint.", show_default=False)
    ] = None,
    data: options.Data = None,
    hardware: Annotated[
        list[str] | None,
        option("NAME|FILE", "A chip to replay on; see `snnaudit profiles`. Repeatable.", "--hw"),
    ] = None,
    conditions: options.Conditions = None,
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
    baseline: Annotated[
        Path | None, option("DIR", "An earlier audit; also gate on regressions from it.")
    ] = None,
    predictions: Annotated[
        Path | None, option("TABLE", "Judge predictions made elsewhere, without a model.")
    ] = None,
    positive: Annotated[str | None, option("CLASS", "The positive class of --predictions.")] = None,
    gallery: Annotated[
        bool, typer.Option("--gallery", help="Show misjudged faces in report.html.")
    ] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the reports go.")] = Path(
        "snnaudit-report"
    ),
) -> None:
    """Audit a model, and gate its release.

    Exits 0 on a pass, 1 on a fail, 2 on an error and 3 if the evidence is inconclusive.
    """
    given = dict(locals())
    processes = given.pop("context").obj

    from snnaudit.auditor import audit
    from snnaudit.cli.console import TerminalProgress

    result = audit(**given, progress=TerminalProgress(), processes=processes)
    if processes.leads:
        from snnaudit.cli.show import print_report

        print_report(result, out)
    raise typer.Exit(result.exit_code)
