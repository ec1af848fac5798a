"""`snnaudit check`, for Python."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snnaudit.auditor.options import Location, Options
from snnaudit.processes import ALONE, Processes
from snnaudit.progress import SILENT, Progress
from snnaudit.report import write_reports
from snnaudit.report.folder import cleared

if TYPE_CHECKING:
    from torch import nn

    from snnaudit.hardware import Profile
    from snnaudit.schema.card import Card
    from snnaudit.schema.policy import Policy
    from snnaudit.schema.result import Result


def audit(
    model: "Location | nn.Module | None" = None,
    *,
    predictions: Location | None = None,
    data: Location | Sequence[Location] = (),
    hardware: "Location | Profile | Sequence[Location | Profile]" = (),
    conditions: str | Sequence[str] = (),
    policy: "Location | Policy | None" = None,
    card: "Location | Card | Mapping[str, Any] | None" = None,
    source: str | None = None,
    allow_code: bool = False,
    split: Location | None = None,
    limit: int | None = None,
    device: str = "cpu",
    target: str | None = None,
    positive: str | None = None,
    attributes: str | Sequence[str] = (),
    identity: str | None = None,
    calibration_data: Location | None = None,
    baseline: Location | None = None,
    gallery: bool = False,
    out: Location | None = None,
    progress: Progress = SILENT,
    processes: Processes = ALONE,
) -> "Result":
    """Audit a checkpoint, a live module, which is left as it was, or a table of `predictions`.

    The options are those of `snnaudit check`. Reports are written only if `out` names a folder.
    Bad input raises SnnauditError; a model that fails is a Result whose `verdict` is "fail".
    The call runs in this process alone, even inside a distributed job, unless given `processes`.
    """
    given = dict(locals())
    del given["progress"], given["processes"]
    options = Options(**given)
    started = datetime.now(UTC)
    folder = Path(out) if out is not None and processes.leads else None
    inputs = [Path(path) for path in (predictions, baseline) if path]
    # Before anything slow is imported: a killed audit must not leave the last one's verdict.
    with cleared(folder, inputs=inputs) if folder else nullcontext():
        options.refuse_contradictions()

        from snnaudit.auditor.judging import judged

        found = judged(options, started, processes, progress)
        result = processes.from_leader(found.result if found else None)
        if found and folder:
            write_reports(result, found.predictions, folder, gallery=found.gallery)
            found.written()
    return result
