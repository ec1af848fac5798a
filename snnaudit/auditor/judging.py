"""Get predictions, from a model or from the user, and judge them."""

from datetime import datetime
from functools import partial
from pathlib import Path

import pandas as pd

from snnaudit import fairness
from snnaudit.auditor.options import Options
from snnaudit.progress import Progress
from snnaudit.report.gallery import GalleryImage, pick_gallery
from snnaudit.schema.policy import Policy
from snnaudit.schema.result import Result


def judged(
    options: Options, started: datetime, progress: Progress
) -> tuple[Result, pd.DataFrame, list[GalleryImage] | None]:
    policy = options.policy
    if not isinstance(policy, Policy):
        policy = fairness.load_policy(None if policy is None else Path(policy))
    if policy.attributes and options.attributes:
        gated = (*policy.attributes, *options.attributes)
        policy = policy.model_copy(update={"attributes": gated})
    baseline = None if options.baseline is None else fairness.load_audit(Path(options.baseline))
    judge = partial(fairness.judge, policy=policy, baseline=baseline)
    provenance = partial(fairness.provenance, started=started, command=options.command())

    if options.predictions is not None:
        supplied = fairness.read_supplied_predictions(
            Path(options.predictions),
            target=options.target,
            attributes=options.attributes,
            identity=options.identity,
            positive=options.positive,
            policy=policy,
        )
        table, source = supplied.predictions, provenance(supplied=True)
        result = judge(table, model=supplied.model, datasets=supplied.datasets, provenance=source)
        return result, table, None

    from snnaudit.auditor.plan import make_plan
    from snnaudit.auditor.running import run_plan

    plan = make_plan(options, policy, baseline, progress)
    found = run_plan(plan, progress)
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
    return result, found.predictions, pictures
