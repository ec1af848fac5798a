"""`snnaudit report`: judge and render a finished audit again."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from snnaudit.errors import SnnauditError


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output of `snnaudit check`.")],
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The policy. Default: the audit's own.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. Default: the same folder.")
    ] = None,
) -> None:
    """Judge and render an audit again, without the model."""
    from snnaudit.cli.show import print_report
    from snnaudit.fairness import load_audit, load_policy, rejudge
    from snnaudit.report import clear_reports, write_reports
    from snnaudit.report.folder import holding, same_place
    from snnaudit.report.gallery import read_gallery

    if folder.is_file() and out is None:
        raise SnnauditError(
            f"{folder}: this is a file. Name the folder that `snnaudit check` wrote."
        )
    out, baselines = out or folder, []
    with holding(out):
        try:
            audit = load_audit(folder)
            baselines = [Path(audit.result.baseline.folder)] if audit.result.baseline else []
        finally:
            # An older report in another folder must not outlive an error, as if it were this one.
            if not same_place(out, folder):
                clear_reports(out, inputs=baselines)
        typed = shlex.join(["snnaudit", "report", str(folder), "--policy", str(policy)])
        result = rejudge(audit, load_policy(policy) if policy else None, command=typed)
        gallery = read_gallery(folder, audit.result) if same_place(out, folder) else None
        write_reports(result, audit.predictions, out, gallery=gallery)
    print_report(result, out)
    raise typer.Exit(result.exit_code)
