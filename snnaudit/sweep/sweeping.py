"""`snnaudit sweep`, for Python: one audit of many variants of a profile."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from snnaudit.auditor import audit
from snnaudit.auditor.options import Location
from snnaudit.fairness import load_policy, verdict_of
from snnaudit.hardware import Profile, load_profile
from snnaudit.progress import SILENT, Progress
from snnaudit.report.folder import clear_reports, publish
from snnaudit.schema.measures import FLOAT, ORIGINAL
from snnaudit.schema.policy import Policy
from snnaudit.schema.result import Result
from snnaudit.sweep import findings, pages, variants
from snnaudit.sweep.records import Curve, Setting, Sweep


def sweep(
    model: Any,
    *,
    hardware: Location | Profile = "loihi2",
    vary: Sequence[str] = (),
    conditions: Sequence[str] = (),
    policy: Location | Policy | None = None,
    out: Location | None = None,
    progress: Progress = SILENT,
    **options: Any,
) -> Sweep:
    """`vary` holds texts such as "weight_bits=8,4". The other options are those of `audit`."""
    if out is not None:
        clear_reports(Path(out), marks=pages.FILES)
    profile = load_profile(hardware)
    axes = variants.parse_axes(vary or (), lambda: _timesteps(model, options))
    along = {
        limit: [variants.at(profile, limit, value) for value in values]
        for limit, values in axes.items()
    }
    parts = variants.one_at_a_time(profile)
    varied = [variant for row in along.values() for variant in row]
    others = [*varied, *parts.values()]
    if not isinstance(policy, Policy):
        policy = load_policy(None if policy is None else Path(policy))
    result = audit(
        model,
        hardware=[profile, *others],
        conditions=conditions or [ORIGINAL],
        policy=variants.extended(policy, profile, varied),
        progress=progress,
        **options,
    )

    curves = []
    for limit, values in axes.items():
        settings = [
            _setting(result, v.name, str(n)) for v, n in zip(along[limit], values, strict=True)
        ]
        passing = len(list(takewhile(lambda setting: setting.verdict == "pass", settings)))
        cheapest = values[passing - 1] if passing else None
        curves.append(
            Curve(limit=limit, values=tuple(values), settings=tuple(settings), cheapest=cheapest)
        )
    alone = [_setting(result, part.name, name, judged=False) for name, part in parts.items()]
    gated = [(found.dataset, found.attribute) for found in result.coverage if found.gated]
    unlimited = _setting(result, FLOAT, FLOAT)
    outcome = Sweep(
        hardware=profile.name,
        conclusions=tuple(findings.conclusions(result, profile, unlimited, curves, gated)),
        attribution=tuple(findings.attribution(alone, gated)),
        warnings=tuple(
            dict.fromkeys(
                warning.text
                for warning in result.findings.warnings
                if not any(variant.name in warning.text for variant in others)
            )
        ),
        gated=tuple(gated),
        unlimited=unlimited,
        profile=_setting(result, profile.name, profile.name),
        curves=tuple(curves),
        parts=tuple(alone),
        model=result.model,
        provenance=result.provenance,
    )
    if out is not None:
        publish(Path(out), pages.contents(outcome), pages.FILES)
    return outcome


def _setting(result: Result, hardware: str, name: str, judged: bool = True) -> Setting:
    checks = [check for check in result.checks if check.run.hardware in (hardware, FLOAT)]
    runs = [run for run in result.runs if (run.hardware, run.condition) == (hardware, ORIGINAL)]
    verdict = verdict_of(checks, result.policy) if judged else None
    return Setting(
        name=name,
        verdict=verdict,
        runs={run.dataset: run for run in runs},
        deployments={d.dataset: d for d in result.deployments if d.hardware == hardware},
    )


def _timesteps(model: Any, options: dict[str, Any]) -> int:
    from snnaudit.checkpoints import load_model

    given = {key: options[key] for key in ("card", "source", "allow_code") if key in options}
    return load_model(model, **given).card.timesteps or 1
