"""Finished audits: reading them back, judging them again and comparing two."""

import json
import os
import re
from pathlib import Path

from pydantic import ValidationError

from snnaudit.datasets.layouts.table import ORIGIN
from snnaudit.datasets.spelling import key
from snnaudit.errors import SnnauditError
from snnaudit.fairness.baseline import Audit
from snnaudit.fairness.predictions import digest, read_predictions
from snnaudit.fairness.verdict import judge
from snnaudit.files import naming, read_bytes, refuse_newer
from snnaudit.limits import MAX_REPORT_BYTES
from snnaudit.schema.data import GATED_UNASKED, DatasetInfo
from snnaudit.schema.policy import Policy
from snnaudit.schema.result import PREDICTIONS_FILE, RESULT_FILE, Result


def load_audit(folder: Path) -> Audit:
    """Read an output folder, and see that its predictions are the ones that were judged."""
    folder = Path(folder)
    result = _read_result(folder / RESULT_FILE)
    predictions = read_predictions(folder / PREDICTIONS_FILE)
    if digest(predictions) != result.provenance.predictions_sha256:
        raise SnnauditError(
            f"{folder}: {PREDICTIONS_FILE} is not the table that {RESULT_FILE} was made from. "
            "Run `snnaudit check` again, or judge the table with `snnaudit check --predictions`."
        )
    return Audit(result, predictions, folder)


def _read_result(path: Path) -> Result:
    if not path.is_file():
        raise SnnauditError(f"{path}: no such file. Name a folder that `snnaudit check` wrote.")
    content = read_bytes(path, MAX_REPORT_BYTES, "a report", "Audit fewer runs at once.")
    try:
        values = json.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SnnauditError(f"{path}: not valid JSON ({error}). Run the audit again.") from error
    version = values.get("schema") if isinstance(values, dict) else None
    if not isinstance(version, int):
        raise SnnauditError(f"{path}: not a report of snnaudit's. Name a folder that it wrote.")
    refuse_newer(path, "report", version)
    try:
        return _with_unasked(Result.model_validate(values))
    except ValidationError as error:
        # One new key in every run would be thousands of faults.
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            raise SnnauditError(f"{path}: '{place}' needs a newer snnaudit. Upgrade.") from error
        raise SnnauditError(
            f"{path}: damaged at '{place}' ({fault['msg']}). Run the audit again."
        ) from error


def _with_unasked(result: Result) -> Result:
    """Add `gated_unasked` to a report from 0.1.0. A user's own set gates only what is named."""
    named = re.findall(r"--attribute ('[^']*'|\S+)", result.provenance.command or "")
    asked = {key(name.strip("'")) for name in named}

    def completed(info: DatasetInfo) -> DatasetInfo:
        if "gated_unasked" in info.model_fields_set:
            return info
        unasked = [n for n in GATED_UNASKED if n in info.gated and n not in asked]
        unasked = [] if info.origin == ORIGIN else unasked
        return info.model_copy(update={"gated_unasked": tuple(unasked)})

    return result.model_copy(update={"datasets": tuple(map(completed, result.datasets))})


def rejudge(
    audit: Audit,
    policy: Policy | None = None,
    *,
    baseline: Audit | None = None,
    command: str | None = None,
) -> Result:
    """Judge an audit again, by default with the policy and the baseline that it had."""
    result, provenance = audit.result, audit.result.provenance
    if policy or baseline:
        provenance = provenance.model_copy(update={"rejudged_by": command})
    baseline = baseline or _recorded_baseline(audit)
    with naming(audit.folder / RESULT_FILE):
        return judge(
            audit.predictions,
            model=result.model,
            datasets=result.datasets,
            policy=policy or result.policy,
            provenance=provenance,
            deployments=result.deployments,
            activity=result.activity,
            skipped=result.skipped,
            baseline=baseline,
        )


def _recorded_baseline(audit: Audit) -> Audit | None:
    recorded = audit.result.baseline
    if recorded is None:
        return None
    if os.path.isfile(Path(recorded.folder) / RESULT_FILE):  # noqa: PTH113 (never raises)
        found = load_audit(Path(recorded.folder))
        if found.result.provenance.predictions_sha256 == recorded.predictions_sha256:
            return found
    raise SnnauditError(
        f"{audit.folder}: its baseline is no longer in {recorded.folder}. "
        f"Name where it is now: `snnaudit compare BASELINE {audit.folder}`."
    )
