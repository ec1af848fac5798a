"""`snnaudit compare`: test one finished audit against another."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer


def command(
    old: Annotated[Path, typer.Argument(help="The baseline audit's folder: the last release.")],
    new: Annotated[Path, typer.Argument(help="The folder of the audit to judge.")],
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The policy. Default: NEW's own.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the full report here.")
    ] = None,
) -> None:
    """Test whether any group is worse off in NEW than in OLD.

    Both must be audits of the same images. A gap that OLD has too does not block, so a pass does
    not show that NEW is fair.
    """
    from snnaudit.cli.show import print_report
    from snnaudit.fairness import load_audit, load_policy, rejudge
    from snnaudit.report import write_reports
    from snnaudit.report.folder import cleared

    with cleared(out, inputs=[old, new]) if out else nullcontext():
        before, after = load_audit(old), load_audit(new)
        options = ["--policy", str(policy)] if policy else []
        typed = shlex.join(["snnaudit", "compare", str(old), str(new), *options])
        chosen = load_policy(policy) if policy else None
        result = rejudge(after, chosen, baseline=before, command=typed)
        if out:
            write_reports(result, after.predictions, out)
    print_report(result, out)
    raise typer.Exit(result.exit_code)
