"""Get predictions, from a model or from the user, and judge them."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from snnaudit import fairness
from snnaudit.auditor.options import Options
from snnaudit.files import naming
from snnaudit.processes import Processes
from snnaudit.progress import Progress
from snnaudit.report.gallery import GalleryImage, pick_gallery
from snnaudit.schema.policy import Policy
from snnaudit.schema.result import Result

if TYPE_CHECKING:
    from snnaudit.auditor.saved import SavedWork


@dataclass(frozen=True)
class Judged:
    result: Result
    predictions: pd.DataFrame
    gallery: list[GalleryImage] | None = None
    saved: "SavedWork | None" = None

    def written(self) -> None:
        """Call this once the outcome is safe on disk."""
        if self.saved:
            self.saved.remove()


def judged(
    options: Options, started: datetime, processes: Processes, progress: Progress
) -> Judged | None:
    """Only the leading process judges; the others get None."""
    policy = options.policy
    if not isinstance(policy, Policy):
        policy = fairness.load_policy(None if policy is None else Path(policy))
    processes.require_same({"policy": policy.model_dump_json()})
    baseline = None
    if options.baseline is not None and processes.leads:
        baseline = fairness.load_audit(Path(options.baseline))
    judge = partial(fairness.judge, policy=policy, baseline=baseline)
    provenance = partial(fairness.provenance, started=started, command=options.command())

    if options.predictions is not None:
        if not processes.leads:
            return None
        supplied = fairness.read_supplied_predictions(
            Path(options.predictions),
            target=options.target,
            attributes=options.attributes,
            identity=options.identity,
            positive=options.positive,
            policy=policy,
        )
        table, source = supplied.predictions, provenance(supplied=True)
        with naming(options.predictions):
            result = judge(
                table, model=supplied.model, datasets=supplied.datasets, provenance=source
            )
        return Judged(result, table)

    from snnaudit.auditor.plan import make_plan
    from snnaudit.auditor.running import run_plan

    placed = replace(options, device=processes.device(options.device))
    plan = make_plan(placed, policy, baseline, progress)
    found = run_plan(plan, None if options.out is None else Path(options.out), processes, progress)
    if found is None:
        return None
    result = judge(
        found.predictions,
        model=plan.model.info,
        datasets=found.datasets,
        deployments=found.deployments,
        activity=found.activity,
        skipped=plan.skipped,
        provenance=provenance(
            device=str(plan.device), seeds=plan.seeds, libraries=("torch", "numba", "pillow")
        ),
    )
    pictures = pick_gallery(result, found.predictions, plan.pixels) if options.gallery else None
    return Judged(result, found.predictions, pictures, found.saved)
