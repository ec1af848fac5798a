"""From a predictions table to a verdict."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from snnaudit.errors import SnnauditError
from snnaudit.fairness.baseline import Audit
from snnaudit.fairness.checks import Gate
from snnaudit.fairness.effects import measure_effect
from snnaudit.fairness.findings import write_findings
from snnaudit.fairness.images import Audited, Images, encode
from snnaudit.fairness.measure import measure_coverage, measure_run
from snnaudit.fairness.outcomes import UNKNOWN, Answers
from snnaudit.fairness.policy import Demand, demands, validate_policy
from snnaudit.fairness.predictions import digest, tidy
from snnaudit.schema.activity import Activity
from snnaudit.schema.data import DatasetInfo, SkippedDataset
from snnaudit.schema.deployment import Deployment
from snnaudit.schema.measures import ORIGINAL, Run, RunKey
from snnaudit.schema.model import ModelInfo
from snnaudit.schema.policy import Policy
from snnaudit.schema.result import Check, Findings, Provenance, Result, Verdict
from snnaudit.text import listed


def judge(
    predictions: pd.DataFrame,
    *,
    model: ModelInfo,
    datasets: Sequence[DatasetInfo],
    policy: Policy,
    provenance: Provenance,
    deployments: Sequence[Deployment] = (),
    activity: Sequence[Activity] = (),
    skipped: Sequence[SkippedDataset] = (),
    baseline: Audit | None = None,
) -> Result:
    """Measure every run in the table, and decide each check that `policy` asks for."""
    table = tidy(predictions)
    names = [info.name for info in datasets]
    if len(set(names)) < len(names) or not table["dataset"].isin(names).all():
        raise SnnauditError(f"Each data set needs one name of its own; got {', '.join(names)}.")
    audited = {info.name: encode(table, info, model.classes, model.positive) for info in datasets}
    keys = [key for one in audited.values() for key in one.runs]
    validate_policy(policy, datasets, keys)
    earlier = baseline.answers([one.images for one in audited.values()]) if baseline else {}
    if baseline and not any(key.condition == ORIGINAL and key in earlier for key in keys):
        raise SnnauditError(
            f"{baseline.folder}: the two audits share no hardware profile, so nothing can be "
            "compared. Audit both models with the same --hw."
        )
    asked = [
        demand
        for key in keys
        for demand in demands(
            policy, audited[key.dataset].images.info, key, has_baseline=key in earlier
        )
    ]
    _require_groups([one.images for one in audited.values()], asked)

    runs = {key: _measure(audited[key.dataset], key, earlier.get(key)) for key in keys}
    checks = Gate(policy, audited, runs, earlier, deployments, provenance.supplied).decide(asked)
    verdict = verdict_of(checks, policy)
    codes: dict[str, Literal[0, 1, 3]] = {"pass": 0, "allow": 0, "fail": 1, "block": 3}
    result = Result(
        verdict=verdict,
        exit_code=codes[policy.inconclusive if verdict == "inconclusive" else verdict],
        findings=Findings(headline=""),
        checks=checks,
        runs=tuple(runs.values()),
        coverage=tuple(
            coverage
            for name, one in audited.items()
            for coverage in measure_coverage(
                one, {check.attribute for check in checks if check.run.dataset == name}
            )
        ),
        model=model,
        datasets=tuple(datasets),
        skipped=tuple(skipped),
        deployments=tuple(deployments),
        activity=tuple(activity),
        baseline=baseline.as_baseline() if baseline else None,
        policy=policy,
        provenance=provenance.model_copy(update={"predictions_sha256": digest(table)}),
    )
    return result.model_copy(update={"findings": write_findings(result, list(earlier))})


def _require_groups(datasets: Sequence[Images], asked: Sequence[Demand]) -> None:
    """Refuse an audit that would compare no groups: its pass would say nothing of fairness."""
    by_name = {images.info.name: images for images in datasets}
    for demand in asked:
        images = by_name[demand.run.dataset]
        if demand.attribute and demand.metric and images.applies(demand.metric, demand.attribute):
            grouping = images.groupings[demand.attribute]
            if (grouping.count(grouping.codes != UNKNOWN) > 0).sum() > 1:
                return
    raise SnnauditError(
        f"{listed(by_name)}: no gated attribute has images in two groups, so there is nothing to "
        "compare. Name one with --attribute or in the policy, and leave one of its checks on."
    )


def _measure(audited: Audited, key: RunKey, earlier: Answers | None) -> Run:
    images, answers = audited.images, audited.runs[key]
    run = measure_run(images, key, answers)
    effects = [
        measure_effect(images, run, audited.runs[other], answers, of, other)
        for of in ("condition", "hardware")
        if (other := audited.reference(key, of)) and other in audited.runs
    ]
    if earlier:
        effects.append(measure_effect(images, run, earlier, answers, "baseline", key))
    return run.model_copy(update={"effects": tuple(effects)})


def verdict_of(checks: Sequence[Check], policy: Policy) -> Verdict:
    """The worst outcome among the checks that count."""
    outcomes = {check.outcome for check in checks}
    for verdict in ("fail", "inconclusive", "pass"):
        if verdict in outcomes:
            return verdict
    raise SnnauditError(
        f"{policy.name}: every check is waived or does not apply, so there is no verdict. "
        "Leave at least one check on."
    )
